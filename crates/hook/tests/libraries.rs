//! Compiles C and C++ libraries, loads them, and compares what is reported with what they did.

#![cfg(all(target_os = "linux", target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")))]
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs, thread};

use libc::{O_APPEND, O_CREAT, O_DIRECTORY, O_EXCL, O_RDWR, O_TRUNC, O_WRONLY};
use unstale_hook::{Access, complete, install, rescan};

const PRELUDE: &str = "
    #define _GNU_SOURCE 1
    #include <dirent.h>
    #include <dlfcn.h>
    #include <errno.h>
    #include <fcntl.h>
    #include <glob.h>
    #include <pthread.h>
    #include <stdio.h>
    #include <string.h>
    #include <sys/stat.h>
    #include <unistd.h>
    #define AT(name) strcat(strcpy((char[512]){0}, folder), \"/\" name)
";
const READER: &str = r#"int run(const char *folder) { return close(open(AT("data"), O_RDONLY)); }"#;

thread_local! {
    static SEEN: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
    static DURING_REPORT: RefCell<Option<Box<dyn Fn()>>> = const { RefCell::new(None) };
}

fn report(access: Access) {
    SEEN.with_borrow_mut(|seen| {
        seen.push(match access {
            Access::Open { path, flags } => format!("open {} {flags}", path.display()),
            Access::List { path } => format!("list {}", path.display()),
            Access::Rename { from, to } => format!("rename {} {}", from.display(), to.display()),
            Access::Remove { path } => format!("remove {}", path.display()),
        });
    });
    DURING_REPORT.with_borrow(|action| action.as_ref().map(|action| action()));
}

fn c_path(path: &Path) -> CString {
    CString::new(path.to_str().unwrap()).unwrap()
}

struct Lab {
    folder: PathBuf,
    _scratch: tempfile::TempDir,
}

impl Lab {
    fn new() -> Self {
        install(report);
        let scratch = tempfile::tempdir().unwrap();
        fs::write(scratch.path().join("data"), "content").unwrap();
        Self { folder: scratch.path().canonicalize().unwrap(), _scratch: scratch }
    }

    /// The language follows from `name`, and the library is put beside it.
    fn compile(&self, name: &str, source: &str, flags: &str) -> PathBuf {
        let file = self.folder.join(name);
        let library = file.with_extension("so");
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, format!("{PRELUDE}{source}")).unwrap();
        let mut compiler = Command::new(env::var("CC").unwrap_or("cc".into()));
        compiler.args(["-shared", "-fPIC", "-w", "-o"]).args([&library, &file]).args(flags.split_whitespace());
        assert!(compiler.status().unwrap().success());
        library
    }

    fn open(&self, path: &Path) -> Library {
        let handle = unsafe { libc::dlopen(c_path(path).as_ptr(), libc::RTLD_LAZY) };
        assert!(!handle.is_null(), "{:?}", unsafe { CStr::from_ptr(libc::dlerror()) });
        Library { handle, folder: c_path(&self.folder) }
    }

    fn load(&self, source: &str, flags: &str) -> Library {
        let library = self.open(&self.compile("library.c", source, flags));
        rescan();
        library
    }

    /// The reports made on this thread since the last call, with the folder written as `~`.
    fn seen(&self) -> Vec<String> {
        SEEN.take().iter().map(|line| line.replace(self.folder.to_str().unwrap(), "~")).collect()
    }
}

struct Library {
    handle: *mut c_void,
    folder: CString,
}

impl Library {
    fn runner(&self) -> impl Fn() -> c_int + use<> {
        let run: extern "C" fn(*const c_char) -> c_int =
            unsafe { std::mem::transmute(libc::dlsym(self.handle, c"run".as_ptr())) };
        let folder = self.folder.clone();
        move || run(folder.as_ptr())
    }

    fn run(&self) -> c_int {
        self.runner()()
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        unsafe { libc::dlclose(self.handle) };
    }
}

/// Whether this is a process of the test's own. If not, runs the test in one.
fn in_own_process(test: &str, preload: impl FnOnce() -> PathBuf) -> bool {
    if env::var_os("OWN_PROCESS").is_some() {
        return true;
    }
    let mut command = Command::new(env::current_exe().unwrap());
    let output = command.args(["--exact", test]).env("OWN_PROCESS", "1").env("LD_PRELOAD", preload()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    false
}

#[test]
fn reports_each_function_however_the_library_was_built() {
    let source = r#"
        volatile int read_only = O_RDONLY;
        int run(const char *folder) {
            struct stat made; struct dirent **names; glob_t found;
            close(open(AT("data"), read_only));
            int at = open(folder, O_DIRECTORY);
            fstat(openat(at, "a", O_RDWR | O_CREAT, 0500), &made);
            close(openat(at, AT("data"), read_only));
            openat(AT_FDCWD, "nowhere", read_only);
            close(creat(AT("b"), 0600));
            truncate(AT("b"), 0);
            fclose(freopen(AT("c"), "wx", fopen(AT("data"), "rb")));
            fclose(fopen(AT("c"), "ab+"));
            closedir(opendir(folder));
            scandir(folder, &names, 0, 0);
            glob(AT("sub/*/x.csv"), 0, 0, &found);
            rename(AT("a"), AT("d"));
            renameat(at, "d", at, "e");
            int failed = unlink(AT("b")) | remove(AT("c")) | unlinkat(at, "e", 0);
            closedir(fdopendir(at));
            return failed ? -1 : made.st_mode & 0777;
        }"#;
    let expected = [
        "open ~/data 0",
        &format!("open ~ {O_DIRECTORY}"),
        &format!("open ~/a {}", O_RDWR | O_CREAT),
        "open ~/data 0",
        "open nowhere 0",
        &format!("open ~/b {}", O_WRONLY | O_CREAT | O_TRUNC),
        &format!("open ~/b {O_WRONLY}"),
        "open ~/data 0",
        &format!("open ~/c {}", O_WRONLY | O_CREAT | O_TRUNC | O_EXCL),
        &format!("open ~/c {}", O_RDWR | O_CREAT | O_APPEND),
        "list ~",
        "list ~",
        "list ~/sub",
        "rename ~/a ~/d",
        "rename ~/d ~/e",
        "remove ~/b",
        "remove ~/c",
        "remove ~/e",
        "list ~",
    ];
    for flags in [
        "-Wl,-z,lazy",
        "-Wl,-z,norelro",
        "-fno-plt -Wl,-z,relro,-z,now",
        "-O2 -D_FORTIFY_SOURCE=2 -Wl,-z,relro,-z,now",
        "-O2 -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64",
    ] {
        let lab = Lab::new();
        assert_eq!(lab.load(source, flags).run(), 0o500, "{flags}");
        assert_eq!(lab.seen(), expected, "{flags}");
        assert!(complete());
    }
}

#[test]
fn sees_cpp_streams() {
    let lab = Lab::new();
    let source = r#"
        #include <fstream>
        extern "C" int run(const char *folder) { return std::ifstream(std::string(folder) + "/data").get(); }"#;
    let library = lab.open(&lab.compile("streams.cpp", source, "-lstdc++"));
    rescan();
    assert_eq!(library.run(), c_int::from(b'c'));
    assert_eq!(lab.seen(), ["open ~/data 0"]);
}

#[test]
fn follows_function_pointers_in_data_unless_the_program_has_replaced_them() {
    let lab = Lab::new();
    let source = r#"
        void *const sealed[] = {open};
        void *table[] = {unlink, unlink};
        static int other(const char *path) { return 7; }
        __attribute__((constructor)) static void start(void) { table[1] = other; }
        int run(const char *folder) {
            volatile int first = 0;
            close(((int (*)(const char *, int))sealed[first])(AT("data"), O_RDONLY));
            ((int (*)(const char *))table[0])(AT("data"));
            return ((int (*)(const char *))table[1])(AT("other"));
        }"#;
    assert_eq!(lab.load(source, "-Wl,-z,relro,-z,now").run(), 7);
    assert_eq!(lab.seen(), ["open ~/data 0", "remove ~/data"]);
}

#[test]
fn restores_page_protections() {
    if !in_own_process("restores_page_protections", PathBuf::new) {
        return;
    }
    let lab = Lab::new();
    let library = lab.open(&lab.compile("sealed.c", READER, "-Wl,-z,relro,-z,now"));
    let mappings = || {
        let all = fs::read_to_string("/proc/self/maps").unwrap();
        all.lines().filter(|line| line.ends_with("sealed.so")).map(String::from).collect::<Vec<_>>()
    };
    let before = mappings();
    rescan();
    assert_eq!(mappings(), before);
    assert_eq!((library.run(), lab.seen()), (0, vec!["open ~/data 0".into()]));
}

#[test]
fn reports_before_the_call_without_reentry_or_a_change_to_errno() {
    let lab = Lab::new();
    let source = r#"int run(const char *folder) { errno = 77; close(creat(AT("data"), 0600)); return errno; }"#;
    let (library, reader) = (lab.load(source, ""), lab.open(&lab.compile("reader.c", READER, "")));
    rescan();
    let (data, read) = (lab.folder.join("data"), reader.runner());
    DURING_REPORT.set(Some(Box::new(move || {
        read();
        fs::copy(&data, data.with_extension("copy")).unwrap();
        fs::read(data.join("missing")).unwrap_err();
    })));
    assert_eq!(library.run(), 77);
    assert_eq!(lab.seen().len(), 1);
    assert_eq!(fs::read(lab.folder.join("data.copy")).unwrap(), b"content");
}

#[test]
fn leaves_calls_that_name_no_file_to_fail() {
    let lab = Lab::new();
    let source = r#"
        const char *volatile null;
        int run(const char *folder) {
            return open(null, 0) < 0 && errno == EFAULT && open("", 0) < 0 && errno == ENOENT
                && openat(-7, "data", 0) < 0 && errno == EBADF && !fopen(AT("data"), "?") && errno == EINVAL;
        }"#;
    assert_eq!(lab.load(source, "").run(), 1);
    assert_eq!(lab.seen(), [""; 0]);
    assert!(complete());
}

#[test]
fn contains_a_panic_and_admits_the_lost_report() {
    if !in_own_process("contains_a_panic_and_admits_the_lost_report", PathBuf::new) {
        return;
    }
    let lab = Lab::new();
    let library = lab.load(READER, "");
    let first = Cell::new(true);
    DURING_REPORT.set(Some(Box::new(move || assert!(!first.replace(false)))));
    assert_eq!((library.run(), library.run(), lab.seen().len()), (0, 0, 2));
    assert!(!complete());
}

#[test]
fn goes_through_a_preloaded_interposer() {
    let lab = Lab::new();
    let interposer = r#"
        int unlink(const char *path) {
            return strstr(path, "/data") ? 42 : ((int (*)(const char *))dlsym(RTLD_NEXT, "unlink"))(path);
        }"#;
    if !in_own_process("goes_through_a_preloaded_interposer", || lab.compile("preload.c", interposer, "-ldl")) {
        return;
    }
    for flags in ["-Wl,-z,lazy", "-Wl,-z,now"] {
        let source = r#"int run(const char *folder) { return unlink(AT("data")) + unlink(AT("missing")); }"#;
        assert_eq!(lab.load(source, flags).run(), 41);
        assert_eq!(lab.seen(), ["remove ~/data", "remove ~/missing"]);
    }
}

#[test]
fn follows_a_plugin_found_through_its_hosts_runpath() {
    let lab = Lab::new();
    lab.compile("plugins/plugin.c", READER, "");
    let host = r#"
        int run(const char *folder) {
            void *plugin = dlopen("plugin.so", RTLD_LAZY);
            return plugin ? ((int (*)(const char *))dlsym(plugin, "run"))(folder) : -2;
        }"#;
    assert_eq!(lab.load(host, "-ldl -Wl,--enable-new-dtags,-rpath,$ORIGIN/plugins").run(), 0);
    assert_eq!(lab.seen(), ["open ~/data 0"]);
}

#[test]
fn lets_a_thread_be_cancelled_inside_a_call() {
    let source = r#"
        static void *block(void *path) { open(path, O_RDONLY); return 0; }
        int run(const char *folder) {
            pthread_t thread; void *result; char *pipe = AT("pipe");
            mkfifo(pipe, 0600);
            pthread_create(&thread, 0, block, pipe);
            pthread_cancel(thread);
            pthread_join(thread, &result);
            return result == PTHREAD_CANCELED;
        }"#;
    assert_eq!(Lab::new().load(source, "-pthread").run(), 1);
}

#[test]
fn keeps_up_with_threads_that_load_and_unload() {
    let lab = Lab::new();
    thread::scope(|scope| {
        for (name, flags) in [("a.c", "-Wl,-z,lazy"), ("b.c", "-Wl,-z,relro,-z,now"), ("c.c", "-fno-plt")] {
            let (lab, path) = (&lab, lab.compile(name, READER, flags));
            scope.spawn(move || {
                for _ in 0..300 {
                    let library = lab.open(&path);
                    rescan();
                    assert_eq!((library.run(), lab.seen()), (0, vec!["open ~/data 0".into()]));
                }
            });
        }
    });
}

#[test]
fn works_in_a_child_forked_while_another_thread_scans() {
    if !in_own_process("works_in_a_child_forked_while_another_thread_scans", PathBuf::new) {
        return;
    }
    static DONE: AtomicBool = AtomicBool::new(false);
    let lab = Lab::new();
    let path = lab.compile("reader.c", READER, "");
    thread::spawn(|| {
        while !DONE.load(Ordering::Relaxed) {
            rescan();
            thread::yield_now();
        }
    });
    for _ in 0..50 {
        let mut status = -1;
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::alarm(30);
                let library = lab.open(&path);
                rescan();
                libc::_exit(c_int::from(library.run() != 0 || lab.seen() != ["open ~/data 0"]));
            }
            libc::waitpid(child, &mut status, 0);
        }
        assert_eq!(status, 0);
    }
    DONE.store(true, Ordering::Relaxed);
}
