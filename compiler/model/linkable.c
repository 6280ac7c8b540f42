#include "model/linkable.h"

#include <libelf.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A program's code reaches its constants with 32-bit offsets, so all of them must fit in 2 GiB.
 * This leaves room for the program's own. */
enum { MOST_LINKED_MIB = 1920 };

typedef struct {
    GByteArray *head;
    const ModelImage *image;
} Object;

/* Sections, in the order in which they are made. An empty .note.GNU-stack tells the linker that the
 * stack need not be executable. */
enum { SIZE_SECTION = 1, MODEL_SECTION, STACK_NOTE, SYMBOL_TABLE, STRING_TABLE };

static Elf64_Word add_string(GString *strings, const char *prefix, const char *name)
{
    Elf64_Word offset = (Elf64_Word)strings->len;
    g_string_append_printf(strings, "%s%s%c", prefix, name, '\0');
    return offset;
}

static bool add_section(Elf *elf, Elf64_Shdr header, const void *bytes, size_t size)
{
    Elf_Scn *section = elf_newscn(elf);
    Elf_Data *data = elf_newdata(section);
    if (!data)
        return false;
    *elf64_getshdr(section) = header;
    *data = (Elf_Data){.d_buf = (void *)bytes,
                       .d_type = header.sh_type == SHT_SYMTAB ? ELF_T_SYM : ELF_T_BYTE,
                       .d_version = EV_CURRENT,
                       .d_size = size,
                       .d_align = sizeof(uint64_t)};
    return true;
}

static bool write_elf(Elf *elf, size_t size, const char *prefix)
{
    Elf64_Ehdr *header = elf64_newehdr(elf);
    if (!header)
        return false;
    header->e_ident[EI_DATA] = ELFDATA2LSB;
    header->e_type = ET_REL;
    header->e_machine = EM_X86_64;
    header->e_version = EV_CURRENT;
    header->e_shstrndx = STRING_TABLE;

    g_autoptr(GString) strings = g_string_new_len("", 1);
    const unsigned char exported = ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT);
    Elf64_Sym symbols[3] = {0};
    symbols[1] = (Elf64_Sym){add_string(strings, prefix, "_model_size"),
                             exported,
                             STV_DEFAULT,
                             SIZE_SECTION,
                             0,
                             sizeof size};
    symbols[2] = (Elf64_Sym){
        add_string(strings, prefix, "_model"), exported, STV_DEFAULT, MODEL_SECTION, 0, size};

    Elf64_Shdr constants = {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC};
    Elf64_Shdr note = {.sh_type = SHT_PROGBITS}, names = {.sh_type = SHT_STRTAB};
    Elf64_Shdr table = {.sh_type = SHT_SYMTAB, .sh_link = STRING_TABLE, .sh_info = 1};
    constants.sh_name = add_string(strings, "", ".rodata");
    note.sh_name = add_string(strings, "", ".note.GNU-stack");
    table.sh_name = add_string(strings, "", ".symtab");
    names.sh_name = add_string(strings, "", ".strtab");
    return add_section(elf, constants, &size, sizeof size) && add_section(elf, constants, "", 0) &&
           add_section(elf, note, "", 0) && add_section(elf, table, symbols, sizeof symbols) &&
           add_section(elf, names, strings->str, strings->len) && elf_update(elf, ELF_C_WRITE) > 0;
}

/* libelf holds a whole file in memory. So it writes the model's section empty, and that is then
 * moved to the end of the file, where the model will follow. */
static GByteArray *object_head(size_t size, const char *prefix)
{
    int fd = memfd_create("object", MFD_CLOEXEC);
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_WRITE, NULL);
    GBytes *bytes = write_elf(elf, size, prefix) ? file_read_descriptor(fd, SIZE_MAX) : NULL;
    elf_end(elf);
    if (fd >= 0)
        close(fd);
    if (!bytes)
        return NULL;
    GByteArray *head = g_bytes_unref_to_array(bytes);
    Elf64_Shdr *sections = (void *)(head->data + ((Elf64_Ehdr *)(void *)head->data)->e_shoff);
    sections[MODEL_SECTION].sh_offset = head->len;
    sections[MODEL_SECTION].sh_size = size;
    return head;
}

static bool produce(const void *subject, Sink *sink)
{
    const Object *object = subject;
    return sink_write(sink, object->head->data, object->head->len) &&
           model_produce(object->image, sink);
}

bool linkable_output(Arena *arena, const ModelImage *image, const char *prefix, const char *path,
                     Output *output, Diag *diag)
{
    if (image->size > (uint64_t)MOST_LINKED_MIB << 20)
        return diag_fail(diag, STATUS_BAD_INPUT,
                         "the model has %" G_GUINT64_FORMAT
                         " MiB, and a program can link at most %d; "
                         "add --weights-file FILE to keep the weights out of the object, and give "
                         "that file to %s_load",
                         image->size >> 20, MOST_LINKED_MIB, prefix);
    Object object = {object_head(image->size, prefix), image};
    if (!object.head)
        return diag_fail(diag, STATUS_ENVIRONMENT, "cannot make the object file: %s",
                         elf_errmsg(-1));
    arena_own(arena, object.head, (GDestroyNotify)g_byte_array_unref);
    *output = (Output){path, .produce = produce, .subject = ARENA_COPY(arena, Object, &object, 1)};
    return true;
}
