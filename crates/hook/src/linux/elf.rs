//! Loaded ELF objects, and the words in them that hold the addresses of imported functions.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;
use std::ops::{ControlFlow, Range};
use std::slice;
use std::sync::atomic::{AtomicUsize, Ordering};

use libc::{Elf64_Phdr, Elf64_Sym, PF_W, PROT_READ, PROT_WRITE, PT_DYNAMIC, PT_GNU_RELRO, PT_LOAD, dl_phdr_info};

const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const DT_RELACOUNT: usize = 0x6fff_fff9;

const R_ABSOLUTE: u32 = if cfg!(target_arch = "x86_64") { 1 } else { 257 };
const R_GLOB_DAT: u32 = if cfg!(target_arch = "x86_64") { 6 } else { 1025 };
const R_JUMP_SLOT: u32 = if cfg!(target_arch = "x86_64") { 7 } else { 1026 };

#[repr(C)]
struct Dynamic {
    tag: usize,
    value: usize,
}

#[repr(C)]
struct Relocation {
    offset: usize,
    info: u64,
    addend: isize,
}

/// An object that stays mapped while this borrow lasts.
pub struct Object<'a>(&'a dl_phdr_info);

pub struct Import<'a> {
    pub name: &'a CStr,
    /// Whether this is a variable of the program, which may have assigned to it, rather than the loader's own table.
    pub is_variable: bool,
    slot: &'a AtomicUsize,
}

/// How many objects the process has ever loaded and unloaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Generation {
    pub loads: u64,
    pub unloads: u64,
}

/// Visits each object, holding the loader's lock on the list. An object that another thread is loading is listed
/// before it is relocated.
pub fn each_object<F: FnMut(Object) -> ControlFlow<()>>(mut visit: F) {
    unsafe extern "C" fn call<F>(info: *mut dl_phdr_info, _size: usize, visit: *mut c_void) -> c_int
    where
        F: FnMut(Object) -> ControlFlow<()>,
    {
        // SAFETY: `visit` is the closure passed below, and `info` is valid during this call.
        unsafe { (*visit.cast::<F>())(Object(&*info)).is_break().into() }
    }
    // SAFETY: `call` is given the type of closure that it expects.
    unsafe { libc::dl_iterate_phdr(Some(call::<F>), (&raw mut visit).cast()) };
}

/// Returns once every load that has begun on another thread is over.
pub fn wait_for_loads() {
    // SAFETY: `dladdr` takes the loader's main lock, finds no object at a stack address, and leaves `dlerror` alone.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr((&raw const info).cast(), &raw mut info);
    }
}

impl Import<'_> {
    pub fn target(&self) -> usize {
        self.slot.load(Ordering::Relaxed)
    }
}

impl<'a> Object<'a> {
    /// Distinct among the objects that are loaded at one time.
    pub fn id(&self) -> usize {
        self.0.dlpi_phdr as usize
    }

    pub fn generation(&self) -> Generation {
        Generation { loads: self.0.dlpi_adds, unloads: self.0.dlpi_subs }
    }

    pub fn contains(&self, address: usize) -> bool {
        self.headers(PT_LOAD).any(|header| self.span(header).contains(&address))
    }

    /// The words that hold the address of a symbol that this object does not define.
    pub fn imports(&self) -> impl Iterator<Item = Import<'a>> {
        let symbols = self.table::<Elf64_Sym>(DT_SYMTAB).zip(self.table::<c_char>(DT_STRTAB));
        // Relative relocations name no symbol. They come first, and in a large library there can be a million.
        let named = self.relocations(DT_RELA, DT_RELASZ).iter().skip(self.dynamic(DT_RELACOUNT).unwrap_or(0));
        named.chain(self.relocations(DT_JMPREL, DT_PLTRELSZ)).filter_map(move |relocation| {
            let (symbols, names) = symbols?;
            let kind = relocation.info as u32;
            let slot = self.base().wrapping_add(relocation.offset) as *mut usize;
            if !matches!(kind, R_ABSOLUTE | R_GLOB_DAT | R_JUMP_SLOT) || relocation.addend != 0 || !slot.is_aligned() {
                return None;
            }
            // SAFETY: the loader has followed these same indices and offsets.
            unsafe {
                let symbol = &*symbols.add((relocation.info >> 32) as usize);
                (symbol.st_shndx == 0).then(|| Import {
                    name: CStr::from_ptr(names.add(symbol.st_name as usize)),
                    is_variable: kind == R_ABSOLUTE,
                    slot: AtomicUsize::from_ptr(slot),
                })
            }
        })
    }

    /// Points an import at `target`, and leaves its page as protected as it was.
    ///
    /// # Safety
    /// The object must be fully loaded, and `target` must be callable in place of the imported function.
    pub unsafe fn redirect(&self, import: &Import, target: usize) -> io::Result<()> {
        let address = import.slot.as_ptr() as usize;
        if !self.headers(PT_LOAD).any(|header| header.p_flags & PF_W != 0 && self.span(header).contains(&address)) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let page = page_of(address);
        // The loader rounds both ends of the read-only range down.
        let mut sealed = self.headers(PT_GNU_RELRO).map(|header| self.span(header));
        let is_sealed = sealed.any(|span| (page_of(span.start)..page_of(span.end)).contains(&page));
        // SAFETY: the page holds this object's data, and stays readable throughout.
        let protect = |protection| match is_sealed && unsafe { libc::mprotect(page as _, 1, protection) } != 0 {
            true => Err(io::Error::last_os_error()),
            false => Ok(()),
        };
        protect(PROT_READ | PROT_WRITE)?;
        import.slot.store(target, Ordering::Release);
        protect(PROT_READ)
    }

    fn base(&self) -> usize {
        self.0.dlpi_addr as usize
    }

    fn headers(&self, kind: u32) -> impl Iterator<Item = &'a Elf64_Phdr> {
        // SAFETY: as dl_iterate_phdr(3) describes.
        let all = unsafe { slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        all.iter().filter(move |header| header.p_type == kind)
    }

    fn span(&self, header: &Elf64_Phdr) -> Range<usize> {
        let start = self.base().wrapping_add(header.p_vaddr as usize);
        start..start + header.p_memsz as usize
    }

    fn dynamic(&self, tag: usize) -> Option<usize> {
        let span = self.span(self.headers(PT_DYNAMIC).next()?);
        // SAFETY: the segment is a mapped array of entries.
        let entries = unsafe { slice::from_raw_parts(span.start as *const Dynamic, span.len() / size_of::<Dynamic>()) };
        entries.iter().take_while(|entry| entry.tag != 0).find(|entry| entry.tag == tag).map(|entry| entry.value)
    }

    /// glibc turns these entries from offsets into addresses, unless the segment is read-only.
    fn table<T>(&self, tag: usize) -> Option<*const T> {
        let value = self.dynamic(tag).filter(|&value| value != 0)?;
        Some(if self.contains(value) { value } else { self.base().wrapping_add(value) } as *const T)
    }

    fn relocations(&self, table: usize, size: usize) -> &'a [Relocation] {
        let Some((start, bytes)) = self.table(table).zip(self.dynamic(size)) else { return &[] };
        // SAFETY: the loader has read this same array.
        unsafe { slice::from_raw_parts(start, bytes / size_of::<Relocation>()) }
    }
}

fn page_of(address: usize) -> usize {
    // SAFETY: reads a constant.
    address & !(unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize - 1)
}
