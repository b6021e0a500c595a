/* A program that reads its own notes: one that holds a distance from itself, as Crashpad's does, and one by a symbol. */
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>
#include <string.h>

#define NOTE(name, contents) \
    __asm__(".pushsection .note.own,\"a\",%note\n.balign 4\n.long 4,8,99\n.asciz \"" name "\"\n" contents "\n.popsection");

__attribute__((visibility("hidden"))) const char greeting[] = "hello";
#ifdef BY_SYMBOL
NOTE("GNU", "version: .asciz \"1.2.3.4\"")
extern __attribute__((visibility("hidden"))) const char version[];
#else
NOTE("own", ".quad greeting-.")
#endif

static int show(struct dl_phdr_info *file, size_t size, void *unused) {
    for (const ElfW(Phdr) *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum; segment++) {
        char *at = (char *)file->dlpi_addr + segment->p_vaddr, *end = at + segment->p_memsz;
        for (ElfW(Nhdr) *note; segment->p_type == PT_NOTE && at < end; at += 16 + (note->n_descsz + 3 & -4)) {
            note = (ElfW(Nhdr) *)at;
            if (note->n_type != 99) continue;
#ifdef BY_SYMBOL
            printf("%.8s, in place: %d\n", version, version == at + 16);
#else
            printf("%.8s\n", at + 16 + *(long *)(at + 16));
#endif
        }
    }
    return 1;
}

__attribute__((noinline)) void t_notes(void) { dl_iterate_phdr(show, 0); }

int main(void) {
    t_notes();
    puts("calls t_notes 1");
}
