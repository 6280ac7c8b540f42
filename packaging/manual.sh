#!/bin/sh
# Prints the man page: the template, with each command's --help in place of @COMMANDS@.
set -eu
hgc=$1 template=$2

sed -e '/@COMMANDS@/,$d' -e "s/@VERSION@/$("$hgc" --version)/" "$template"
for command in $("$hgc" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p'); do
    "$hgc" "$command" --help | sed -e 's/\\/\\e/g' -e 's/…/.../' -e '/-h, --help/d' -e '/:$/d' | awk -F '  +' '
        { gsub(/-/, "\\-") }
        /^  hgc / { print ".SS " $2 }
        /^[A-Z]/ { print $0 "." }
        /^  \\-/ { print ".TP\n.B " $2 "\n\\&" $3 "." }'
done
sed '1,/@COMMANDS@/d' "$template"
