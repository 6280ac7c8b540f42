# `make install` (PREFIX, DESTDIR), `make uninstall`, and `make dist`, which packs the source.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man

HEADERS := $(patsubst runtime/include/%,%,$(shell find runtime/include -type f))
EXAMPLES := $(shell find examples \( -name build -o -name '[._]*cache*' \) -prune -o -type f -print)
# What the manual links to.
LINKED := $(EXAMPLES) $(wildcard schemas/*.json) runtime/format.h runtime/include/hgc.h
# The package files find the rest from their own place, so an installation can be moved.
from_libdir = $$(realpath -ms --relative-to='$(LIBDIR)' '$1')
CONFIGURE = sed -e 's|@VERSION@|$(VERSION)|' -e 's|@SONAME@|$(SONAME)|' \
    -e "s|@BINDIR@|$(call from_libdir,$(BINDIR))|" \
    -e "s|@INCLUDEDIR@|$(call from_libdir,$(INCLUDEDIR))|"
# $(call put,FILE,PLACE) installs a file that is not a program.
put = install -Dm644 $1 '$(DESTDIR)$2'
put_configured = $(CONFIGURE) packaging/$(notdir $1).in | $(call put,/dev/stdin,$(LIBDIR)/$1)

$(BUILD)/hgc.1: packaging/manual.sh packaging/hgc.1.in $(BUILD)/hgc
	sh packaging/manual.sh $(BUILD)/hgc packaging/hgc.1.in > $@

all: $(BUILD)/hgc.1

.PHONY: install uninstall dist
install: all
	install -Dm755 $(BUILD)/hgc '$(DESTDIR)$(BINDIR)/hgc'
	$(call put,$(BUILD)/hgc.1,$(MANDIR)/man1/hgc.1)
	$(call put,$(BUILD)/libhgc.a,$(LIBDIR)/libhgc.a)
	$(call put,$(BUILD)/$(SONAME),$(LIBDIR)/$(SONAME))
	$(call put,$(BUILD)/libhgc-sim.so,$(LIBDIR)/libhgc-sim.so)
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libhgc.so'
	@$(foreach header,$(HEADERS),$(call put,runtime/include/$(header),$(INCLUDEDIR)/$(header)) &&) :
	@$(call put_configured,pkgconfig/hgc.pc)
	@$(call put_configured,cmake/hgc/hgc-config.cmake)
	@$(call put_configured,cmake/hgc/hgc-config-version.cmake)
	install -Dm644 -t '$(DESTDIR)$(DATADIR)/hgc/schemas' schemas/*.json
	@install -Dm644 -t '$(DESTDIR)$(DATADIR)/doc/hgc/docs' docs/*.*
	@install -Dm644 -t '$(DESTDIR)$(DATADIR)/doc/hgc/docs/internals' docs/internals/*
	@install -m644 -t '$(DESTDIR)$(DATADIR)/doc/hgc' LICENSE README.md CHANGELOG.md
	@$(foreach file,$(LINKED),$(call put,$(file),$(DATADIR)/doc/hgc/$(file)) &&) :
	@if [ -z '$(DESTDIR)' ] && [ "$$(id -u)" = 0 ]; then ldconfig || true; fi

uninstall:
	rm -f '$(DESTDIR)$(BINDIR)/hgc' '$(DESTDIR)$(MANDIR)/man1/hgc.1' \
	    $(foreach file,libhgc.a libhgc.so $(SONAME) libhgc-sim.so pkgconfig/hgc.pc,'$(DESTDIR)$(LIBDIR)/$(file)') \
	    $(foreach header,$(HEADERS),'$(DESTDIR)$(INCLUDEDIR)/$(header)')
	rm -rf '$(DESTDIR)$(INCLUDEDIR)/hgc' '$(DESTDIR)$(LIBDIR)/cmake/hgc' \
	    '$(DESTDIR)$(DATADIR)/hgc' '$(DESTDIR)$(DATADIR)/doc/hgc'

DIST_CONTENTS := $(wildcard Makefile LICENSE README.md CHANGELOG.md *.toml .ci .clang-* .gitignore mk packaging \
    compiler runtime python templates schemas examples tests bench docs)
# The same source gives the same archive.
dist:
	@mkdir -p $(BUILD)
	tar -czf $(BUILD)/hgc-$(VERSION).tar.gz --transform 's|^|hgc-$(VERSION)/|S' --sort=name \
	    --mtime=@$${SOURCE_DATE_EPOCH:-$$(git log -1 --format=%ct 2> /dev/null || stat -c %Y Makefile)} \
	    --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX \
	    --exclude=__pycache__ --exclude='.*_cache' --exclude='examples/project/build' $(DIST_CONTENTS)
