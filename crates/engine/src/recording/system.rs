//! The places whose files are no input to anyone's result: the interpreter, the system, caches and credentials.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use unstale_store::folder::is_litter;
use unstale_trace::Interpreter;

use crate::origin::is_site_name;
use crate::{Project, paths};

const SYSTEM: &str = "/proc /sys /dev /etc /bin /sbin /lib /lib32 /lib64 /run /nix/store /snap /usr/bin /usr/sbin \
    /usr/lib /usr/lib64 /usr/libexec /usr/include /usr/share /usr/local/bin /usr/local/lib /usr/local/etc \
    /usr/local/cuda /usr/local/share/fonts /usr/X11R6 /var/cache /var/log /var/run /var/lib/texmf /opt/homebrew \
    /System /Library /Applications /private/etc /private/var/db";

/// Data is often kept here, on what is otherwise a system folder.
const SCRATCH: [&str; 2] = ["/dev/shm/", "/run/media/"];

const IN_HOME: &str = ".cache .ssh .aws .azure .gnupg .kube .docker .netrc .pgpass .git-credentials .gitconfig .kaggle \
    .huggingface .config/gcloud .config/gh .config/git .config/wandb .config/matplotlib .config/fontconfig \
    .local/lib .local/share/fonts .local/share/jupyter .fonts .ipython .jupyter .matplotlib .nv .triton .duckdb \
    .python_history Library/Caches Library/Fonts";

const VARIABLES: &str = "XDG_CACHE_HOME HF_HOME MPLCONFIGDIR NUMBA_CACHE_DIR TRITON_CACHE_DIR TORCHINDUCTOR_CACHE_DIR \
    PYTHONPYCACHEPREFIX GOOGLE_APPLICATION_CREDENTIALS SSL_CERT_FILE SystemRoot ProgramFiles";

/// How the names of libraries' scratch and cache folders begin.
const SCRATCH_NAMES: [&str; 5] = ["dask-scratch-space", "torchinductor_", "joblib_memmapping_", "pymp-", ".coverage"];

pub struct System {
    root: PathBuf,
    /// Those inside the project, such as its own environment, and then the others.
    inside: Vec<PathBuf>,
    outside: Vec<PathBuf>,
    /// Folders that hold far more than any one input.
    shared: Vec<PathBuf>,
}

impl System {
    pub fn new(project: &Project, interpreter: Option<&Interpreter>) -> Self {
        let root = project.root().to_owned();
        let home =
            project.paths.home().into_iter().flat_map(|home| IN_HOME.split_whitespace().map(|name| home.join(name)));
        let named =
            VARIABLES.split_whitespace().filter_map(env::var_os).map(PathBuf::from).filter(|path| path.is_absolute());
        let python = interpreter.into_iter().flat_map(|it| {
            let parts =
                ["lib", "lib64", "share", "etc", "include", "ssl", "conda-meta", "pyvenv.cfg", "Lib", "Library"];
            it.standard
                .iter()
                .cloned()
                .chain(parts.into_iter().filter(|_| it.prefix != root).map(|part| it.prefix.join(part)))
        });
        let all = SYSTEM.split_whitespace().map(PathBuf::from).chain(home).chain(named).chain(python);
        let (inside, outside) = all.filter(|folder| *folder != root).partition(|folder| folder.starts_with(&root));
        let shared = [root.clone(), env::temp_dir()].into_iter().chain(project.paths.home().map(Into::into)).collect();
        Self { root, inside, outside, shared }
    }

    pub fn is_in_project(&self, path: &Path) -> bool {
        below(path, &self.root).is_some()
    }

    pub fn is_temporary(&self, path: &Path) -> bool {
        path.starts_with(env::temp_dir()) && !self.is_near(path)
    }

    pub fn is_below_root(&self, path: &Path) -> bool {
        self.is_in_project(path) && path != self.root
    }

    /// Whether all of a folder can be taken for an input: it is not the project, or a place for everybody's files.
    pub fn may_hold_data(&self, folder: &Path) -> bool {
        let folder = paths::tidy(folder);
        let is_shared = folder.components().count() <= 2 || self.shared.iter().any(|it| it.starts_with(&folder));
        !self.owns(&folder) && (self.is_below_root(&folder) || !is_shared)
    }

    /// Whether a path lies in the project or in a folder beside it, and is not some program's hidden settings.
    pub fn is_near(&self, path: &Path) -> bool {
        let beside = self.root.parent().filter(|above| above.parent().is_some() && *above != env::temp_dir());
        let is_plain = |rest: &[u8]| !rest.windows(2).any(|pair| pair == b"/.");
        self.is_in_project(path) || beside.and_then(|above| below(path, above)).is_some_and(is_plain)
    }

    pub fn owns(&self, path: &Path) -> bool {
        let (folders, rest) = match below(path, &self.root) {
            Some(rest) => (&self.inside, rest),
            None if SCRATCH
                .iter()
                .any(|scratch| path.as_os_str().as_encoded_bytes().starts_with(scratch.as_bytes()))
                && !is_shared_memory(path) =>
            {
                (&self.inside, path.as_os_str().as_encoded_bytes())
            }
            None => (&self.outside, path.as_os_str().as_encoded_bytes()),
        };
        let is_tools = |name: &str| {
            // An environment can hold editable checkouts.
            is_litter(OsStr::new(name)) && name != ".venv"
                || is_site_name(OsStr::new(name))
                || SCRATCH_NAMES.iter().any(|start| name.starts_with(start))
        };
        let mut names = rest.split(|&byte| std::path::is_separator(byte.into())).flat_map(str::from_utf8);
        folders.iter().any(|folder| below(path, folder).is_some()) || names.any(is_tools)
    }
}

/// Libraries' segments and semaphores lie directly in the folder, and have no ending as data files do.
fn is_shared_memory(path: &Path) -> bool {
    let is_data = |end: &OsStr| end.len() <= 8 && !path.as_os_str().as_encoded_bytes().starts_with(b"/dev/shm/sem.");
    path.parent() == Some(Path::new("/dev/shm")) && !path.extension().is_some_and(is_data)
}

/// `Path::strip_prefix` for tidy paths, at a tenth of the cost.
fn below<'p>(path: &'p Path, folder: &Path) -> Option<&'p [u8]> {
    let rest = path.as_os_str().as_encoded_bytes().strip_prefix(folder.as_os_str().as_encoded_bytes())?;
    (rest.first().is_none_or(|&byte| std::path::is_separator(byte.into())) || folder.parent().is_none()).then_some(rest)
}
