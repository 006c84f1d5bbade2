//! All that the rules know of particular libraries.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;
use unstale_syntax::summary::Sym;

/// By top-level package: callables that only make a value, or wrap the definition that they decorate. `*` is all.
const EFFECT_FREE: [(&str, &str); 39] = [
    (
        "builtins",
        "abs all any bin bool bytearray bytes callable chr classmethod complex dict divmod enumerate float format \
         fromkeys frozenset getattr hasattr hash hex id int isinstance issubclass len list maketrans max min object \
         ord pow property range repr reversed round set slice sorted staticmethod str sum super tuple type vars dir \
         zip map filter __new__ Exception ValueError TypeError KeyError RuntimeError AttributeError NotImplementedError",
    ),
    ("abc", "ABC ABCMeta abstractmethod abstractproperty abstractclassmethod abstractstaticmethod"),
    ("collections", "ChainMap Counter OrderedDict defaultdict deque namedtuple"),
    ("contextlib", "contextmanager asynccontextmanager"),
    ("contextvars", "ContextVar"),
    ("json", "dumps loads"),
    ("random", "Random"),
    ("argparse", "ArgumentParser Namespace"),
    ("statistics", "fmean mean median stdev"),
    (
        "pandas",
        "Categorical CategoricalDtype DataFrame DateOffset Index Period Series Timedelta Timestamp bdate_range concat \
         BDay MonthEnd date_range period_range to_datetime to_timedelta",
    ),
    ("copy", "copy deepcopy"),
    ("dataclasses", "*"),
    (
        "datetime zoneinfo",
        "ZoneInfo combine date datetime fromisoformat fromtimestamp strptime time timedelta timezone",
    ),
    ("decimal", "Decimal"),
    ("enum", "*"),
    ("fractions", "Fraction"),
    (
        "functools",
        "cache cached_property lru_cache partial partialmethod singledispatch singledispatchmethod total_ordering update_wrapper wraps cmp_to_key reduce",
    ),
    (
        "inspect",
        "cleandoc getdoc getfullargspec isclass iscoroutinefunction isfunction isgeneratorfunction ismethod signature",
    ),
    ("itertools", "chain combinations count cycle from_iterable permutations product repeat"),
    ("logging", "getLogger"),
    ("math", "*"),
    ("operator", "attrgetter itemgetter methodcaller"),
    ("os", "abspath basename cpu_count dirname expanduser get getenv join normpath realpath splitext"),
    ("pathlib", "Path PurePath PurePosixPath cwd home"),
    ("re", "*"),
    ("string struct textwrap", "Struct Template calcsize dedent indent"),
    ("sys platform", "intern python_implementation startswith system"),
    ("threading", "Lock RLock local"),
    ("types weakref", "MappingProxyType SimpleNamespace WeakKeyDictionary WeakSet WeakValueDictionary"),
    ("typing typing_extensions", "*"),
    ("warnings", "deprecated"),
    ("attr attrs", "*"),
    ("click", "Choice IntRange Path argument command group option pass_context"),
    ("numba jax", "cfunc guvectorize jit njit vectorize vmap grad"),
    (
        "numpy",
        "arange array asarray dtype empty exp eye finfo float32 float64 full iinfo int32 int64 linspace log logspace \
         ndarray ones sqrt zeros RandomState vectorize default_rng geomspace log10 log2 abs column_stack concatenate \
         cos cumsum datetime64 diag full_like hstack identity mean meshgrid ones_like outer repeat round sin stack std \
         sum tile timedelta64 unique vstack zeros_like",
    ),
    ("pydantic", "BaseModel ConfigDict Field computed_field field_validator model_validator validate_call"),
    (
        "sklearn",
        "BaseEstimator ClassifierMixin RegressorMixin TransformerMixin DecisionTreeClassifier DecisionTreeRegressor \
         ElasticNet GradientBoostingClassifier GradientBoostingRegressor KFold KMeans KNeighborsClassifier Lasso \
         LinearRegression LogisticRegression MinMaxScaler PCA Pipeline RandomForestClassifier RandomForestRegressor \
         Ridge SVC SVR StandardScaler StratifiedKFold TimeSeriesSplit make_pipeline GridSearchCV RandomizedSearchCV clone",
    ),
    ("scipy", "expon loguniform randint uniform"),
    ("torch", "Dataset IterableDataset Module compile device inference_mode no_grad ones script tensor zeros"),
];

/// Standard-library bases that look up no private method of their subclasses.
const PLAIN_BASES: [&str; 5] = ["builtins", "abc", "typing", "typing_extensions", "dataclasses"];

/// Packages that take docstrings as grammars, prompts or tests.
const READ_DOCSTRINGS: [&str; 14] = [
    "ply",
    "sly",
    "langchain_core",
    "llama_index",
    "dspy",
    "pydantic_ai",
    "smolagents",
    "instructor",
    "outlines",
    "magentic",
    "marvin",
    "crewai",
    "agents",
    "fastmcp",
];

/// Packages whose import changes nothing that other code computes.
const INERT: [&str; 8] = ["joblib", "matplotlib", "numpy", "pandas", "scipy", "tqdm", "typing_extensions", "yaml"];

const COMPILERS: [&str; 6] = ["numba", "torch", "jax", "triton", "tensorflow", "taichi"];

/// Attributes through which code reads docstrings without `__doc__`.
pub(crate) const DOC_ATTRIBUTES: [Sym; 4] = [
    Sym::known("model_json_schema"),
    Sym::known("json_schema"),
    Sym::known("testmod"),
    Sym::known("run_docstring_examples"),
];

/// Functions, each with its package, that list the names of the module that calls them.
pub(crate) const LIST_THEIR_CALLER: [(Sym, Sym); 5] = [
    (Sym::known("unittest"), Sym::known("main")),
    (Sym::known("doctest"), Sym::known("testmod")),
    (Sym::known("fire"), Sym::known("Fire")),
    (Sym::known("ply"), Sym::known("lex")),
    (Sym::known("ply"), Sym::known("yacc")),
];

/// The reader of a function whose text the project's own code asked for.
pub const SOURCE: &str = "inspect.getsource";

/// The reader of a function that an earlier run left in a cache.
pub const CACHE: &str = "a cache";

pub(crate) fn is_effect_free(top: Sym, last: Sym) -> bool {
    static TABLE: LazyLock<FxHashSet<(Sym, Sym)>> = LazyLock::new(|| {
        let row = |(tops, names): (&'static str, &'static str)| {
            tops.split(' ').flat_map(move |top| names.split_whitespace().map(move |name| (Sym::of(top), Sym::of(name))))
        };
        EFFECT_FREE.into_iter().flat_map(row).collect()
    });
    TABLE.contains(&(top, last)) || TABLE.contains(&(top, Sym::known("*")))
}

/// `isinstance` asks for every method of a `Protocol`.
pub(crate) fn is_plain_base(top: Sym, last: Sym) -> bool {
    last != Sym::known("Protocol") && PLAIN_BASES.iter().any(|name| Sym::of(name) == top)
}

pub fn is_inert(package: &str) -> bool {
    INERT.contains(&package)
}

pub(crate) fn reads_docstrings(package: &str) -> bool {
    READ_DOCSTRINGS.contains(&package)
}

/// Whether a package fetches a module only to look up the names that a function of it mentions.
pub fn is_compiler(package: &str) -> bool {
    COMPILERS.contains(&package)
}

/// Whether a package reads a function's code only to report where it is.
pub fn only_locates(package: &str) -> bool {
    package == "_pytest"
}

/// Why a function that never started counts, in the user's terms.
pub fn consumed_by(reader: &str) -> String {
    match reader {
        CACHE => "called through a cache".into(),
        _ if COMPILERS.contains(&reader) => format!("compiled by {reader}"),
        _ => format!("its code was read by {reader}"),
    }
}
