//! The injected runtime as an object file. The build embeds one for each target that its toolchain has. For another
//! target the sources are compiled when they are needed, so that adding the target is enough.

mod recipe;

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};

/// By Rust target.
const OBJECTS: &[(&str, &[u8])] = &include!(concat!(env!("OUT_DIR"), "/objects.rs"));
/// By path below the package.
const SOURCES: &[(&str, &[u8])] = &include!(concat!(env!("OUT_DIR"), "/sources.rs"));

pub fn for_target(target: &str) -> Result<Cow<'static, [u8]>> {
    match OBJECTS.iter().find(|(name, _)| *name == target) {
        Some(&(_, object)) => Ok(object.into()),
        None => compile(target).map(Cow::Owned),
    }
}

fn compile(target: &str) -> Result<Vec<u8>> {
    let package = tempfile::tempdir()?;
    for (name, source) in SOURCES {
        let path = package.path().join(name);
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        std::fs::write(path, source)?;
    }
    let object = package.path().join("runtime.o");
    ensure!(
        recipe::compile(package.path(), target, &object)
            .with_context(|| format!("cannot compile the runtime for {target}"))?,
        "this cargo-instrument was built without its runtime for {target}, and `rustc` lacks that target too: run \
         `rustup target add {target}`, or set {} to a rustc that has it",
        recipe::OTHER_RUSTC
    );
    Ok(std::fs::read(object)?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_embedded_sources_compile_to_the_embedded_code() {
        use object::{Object, ObjectSection};
        let code = |object: &[u8]| -> Vec<Vec<u8>> {
            let file = object::File::parse(object).unwrap();
            let sections = file.sections().filter(|section| section.kind() == object::SectionKind::Text);
            let mut code: Vec<_> = sections.map(|section| section.data().unwrap().to_vec()).collect();
            code.sort();
            code
        };
        let (target, embedded) = super::OBJECTS[0];
        assert_eq!(code(&super::compile(target).unwrap()), code(embedded));
    }

    #[test]
    fn a_missing_target_says_how_to_add_it() {
        let error = super::for_target("riscv64gc-unknown-linux-gnu").unwrap_err().to_string();
        assert!(error.contains("rustup target add riscv64gc-unknown-linux-gnu"), "{error}");
    }
}
