//! ELF files whose tables are damaged or crafted: an error or a result, but no panic and no runaway memory.

use object::LittleEndian as LE;
use object::elf::{self as abi, FileHeader64, SectionHeader64, Sym64};
use support::Run;

use crate::workshop::Workshop;

/// A compiled program, open to changes.
struct File(Vec<u8>);

impl File {
    fn compile(shop: &Workshop, arguments: &str) -> Self {
        shop.sh(&format!("{arguments} -o whole"));
        Self(std::fs::read(shop.path("whole")).unwrap())
    }

    fn table<T: object::Pod>(&mut self, offset: u64, count: usize) -> &mut [T] {
        object::slice_from_bytes_mut(&mut self.0[offset as usize..], count).unwrap().0
    }

    fn sections(&mut self) -> &mut [SectionHeader64<LE>] {
        let header = self.table::<FileHeader64<LE>>(0, 1)[0];
        self.table(header.e_shoff.get(LE), header.e_shnum.get(LE).into())
    }

    fn section(&mut self, kind: abi::SectionType) -> &mut SectionHeader64<LE> {
        self.sections().iter_mut().find(|section| section.sh_type.get(LE) == kind).unwrap()
    }

    fn symbols(&mut self) -> &mut [Sym64<LE>] {
        let section = *self.section(abi::SHT_SYMTAB);
        self.table(section.sh_offset.get(LE), section.sh_size.get(LE) as usize / size_of::<Sym64<LE>>())
    }

    #[track_caller]
    fn assert_refused(&self, shop: &Workshop, cause: &str) {
        std::fs::write(shop.path("damaged"), &self.0).unwrap();
        let outcome = shop.tool("rewrite damaged -o out").fails();
        assert!(outcome.stderr.contains(cause) && !shop.path("out").exists(), "{}", outcome.stderr);
    }
}

#[test]
fn sections_that_share_their_bytes_are_refused() {
    let shop = Workshop::new();
    let mut file = File::compile(&shop, "gcc shapes.c");
    let (size, mut relocations) = (file.0.len() as u64, *file.section(abi::SHT_RELA));
    relocations.sh_offset.set(LE, 0);
    relocations.sh_size.set(LE, size);
    file.sections()[1..5].fill(relocations);
    file.assert_refused(&shop, "its sections overlap");
}

#[test]
fn thousands_of_tiny_sections_are_refused() {
    let shop = Workshop::new();
    for (count, cause) in [(1_000, "its sections overlap"), (20_000, "more than 10000 sections")] {
        let mut file = File::compile(&shop, "gcc shapes.c");
        let (mut sections, mut note) = (file.sections().to_vec(), *file.section(abi::SHT_NOTE));
        note.sh_size.set(LE, 1);
        sections.resize(count, note);
        let end = file.0.len() as u64;
        file.0.extend(object::bytes_of_slice(&sections));
        let header = &mut file.table::<FileHeader64<LE>>(0, 1)[0];
        header.e_shoff.set(LE, end);
        header.e_shnum.set(LE, count as u16);
        file.assert_refused(&shop, cause);
    }
}

#[test]
fn symbols_that_share_one_long_name_are_refused() {
    let shop = Workshop::new();
    shop.write("long.c", &format!("void {}(void) {{}}", "x".repeat(100_000)));
    let mut file = File::compile(&shop, "gcc shapes.c long.c");
    let names = file.section(abi::SHT_SYMTAB).sh_link.get(LE) as usize;
    let names = file.sections()[names].sh_offset.get(LE) as usize;
    let long = file.0[names..].windows(8).position(|bytes| bytes == b"xxxxxxxx").unwrap();
    file.symbols().iter_mut().for_each(|symbol| symbol.st_name.set(LE, long as u32));
    file.assert_refused(&shop, "its names add up to more than 16 times its size");
}
