//! The folders in which a program looks for its libraries, as its ELF file lists them.

use std::{
    ffi::{CStr, OsStr},
    fs::File,
    os::unix::{ffi::OsStrExt, fs::FileExt},
    path::{Path, PathBuf},
};

use elf::{ElfStream, abi, endian::AnyEndian};

const LONGEST: usize = 64 << 10;

/// For a program that is in `folder`, and names others below `top`: the offset and the bytes that make it name those
/// from its own place. None if there is nothing to change, or no room.
pub fn from_origin(program: &Path, folder: &Path, top: &Path) -> Option<(u64, Vec<u8>)> {
    let file = File::open(program).ok()?;
    let mut parsed = ElfStream::<AnyEndian, _>::open_stream(&file).ok()?;
    let entry = parsed.dynamic().ok()??.iter().find(|it| [abi::DT_RUNPATH, abi::DT_RPATH].contains(&it.d_tag))?;
    let offset = parsed.section_header_by_name(".dynstr").ok()??.sh_offset.checked_add(entry.d_val())?;
    let mut bytes = vec![0; LONGEST];
    file.read_at(&mut bytes, offset).ok()?;
    let old = CStr::from_bytes_until_nul(&bytes).ok()?.to_bytes();
    let relative = |text: &[u8]| {
        let path = Path::new(OsStr::from_bytes(text));
        let Some((steps, common)) =
            folder.ancestors().enumerate().find(|it| path.starts_with(it.1) && it.1.starts_with(top))
        else {
            return text.to_vec();
        };
        let up = ["$ORIGIN"].into_iter().chain(std::iter::repeat_n("..", steps)).map(OsStr::new);
        up.chain(path.iter().skip(common.iter().count())).collect::<PathBuf>().into_os_string().into_encoded_bytes()
    };
    let mut new = old.split(|byte| *byte == b':').map(relative).collect::<Vec<_>>().join(&b':');
    (new != old && new.len() <= old.len()).then(|| {
        new.resize(old.len(), 0);
        (offset, new)
    })
}
