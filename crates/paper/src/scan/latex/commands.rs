//! What each LaTeX command and environment means to the scan.

pub const SOURCE: &[&str] = &[".tex", ""];
pub const EXACT: &[&str] = &[""];
const IMAGE: &[&str] = &["", ".pdf", ".png", ".jpg", ".jpeg", ".PDF", ".PNG", ".JPG", ".JPEG", ".eps"];

/// Environments whose content TeX does not read as commands.
pub const VERBATIM: &[&str] =
    &["verbatim", "Verbatim", "BVerbatim", "LVerbatim", "lstlisting", "minted", "comment", "CCSXML", "tcblisting"];
/// Environments whose numbers are not results.
pub const NOT_PROSE: &[&str] = &["tikzpicture", "pgfpicture", "picture", "thebibliography"];
/// Files that come with TeX, and that people load with `\input`.
pub const DISTRIBUTED: &[&str] =
    &["glyphtounicode", "epsf", "psfig", "xy", "xypic", "amssym", "pdfcolor", "insbox", "binhex", "colordvi", "random"];

#[derive(Clone, Copy, PartialEq)]
pub enum Command {
    Result,
    Input,
    InputIfPresent,
    Subfile,
    /// `\import{folder}{file}`.
    Import,
    Package,
    /// Takes in a file that is not read as LaTeX, after this many other arguments.
    Asset(usize, &'static [&'static str]),
    Plot,
    GraphicsPath,
    IfFileExists,
    Define,
    Let,
    /// Declares a verbatim environment.
    NewVerbatim,
    Begin,
    End,
    EndInput,
    IfFalse,
    Verb,
    /// Has a verbatim argument, after this many others.
    Verbatim(usize),
    /// The next command is named and not used.
    Quote,
    /// Its first arguments, this many, are not prose.
    Setting(usize),
}

impl Command {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "result" => Self::Result,
            "input" | "include" | "includestandalone" => Self::Input,
            "InputIfFileExists" => Self::InputIfPresent,
            "subfile" | "subfileinclude" => Self::Subfile,
            "import" | "subimport" | "inputfrom" | "subinputfrom" | "includefrom" | "subincludefrom" => Self::Import,
            "usepackage" | "RequirePackage" => Self::Package,
            "includegraphics" | "adjincludegraphics" | "includepdf" | "pgfimage" | "epsfbox" => Self::Asset(0, IMAGE),
            "includesvg" => Self::Asset(0, &["", ".svg"]),
            "lstinputlisting" | "verbatiminput" | "VerbatimInput" => Self::Asset(0, EXACT),
            "pgfplotstableread" | "pgfplotstabletypeset" | "csvreader" => Self::Asset(0, EXACT),
            "csvautotabular" | "csvautobooktabular" => Self::Asset(0, EXACT),
            "inputminted" | "DTLloaddb" => Self::Asset(1, EXACT),
            "addplot" => Self::Plot,
            "graphicspath" => Self::GraphicsPath,
            "IfFileExists" => Self::IfFileExists,
            "def" | "gdef" | "edef" | "xdef" | "newcommand" | "renewcommand" | "providecommand" => Self::Define,
            "DeclareRobustCommand" | "NewDocumentCommand" | "RenewDocumentCommand" => Self::Define,
            "let" => Self::Let,
            "lstnewenvironment" | "DefineVerbatimEnvironment" | "excludecomment" | "newtcblisting" => Self::NewVerbatim,
            "begin" => Self::Begin,
            "end" => Self::End,
            "endinput" => Self::EndInput,
            "iffalse" => Self::IfFalse,
            "verb" => Self::Verb,
            "Verb" | "lstinline" | "url" | "href" | "nolinkurl" => Self::Verbatim(0),
            "mintinline" => Self::Verbatim(1),
            "string" | "meaning" | "ifdefined" => Self::Quote,
            "label" | "ref" | "eqref" | "pageref" | "cref" | "Cref" | "autoref" | "doi" => Self::Setting(1),
            "vspace" | "hspace" | "scalebox" | "rotatebox" | "linespread" => Self::Setting(1),
            "color" | "textcolor" | "cellcolor" | "rowcolor" => Self::Setting(1),
            "setlength" | "setcounter" | "fontsize" | "resizebox" | "rule" => Self::Setting(2),
            "definecolor" => Self::Setting(3),
            _ if name.starts_with("cite") || name.ends_with("cite") => Self::Setting(1),
            _ => return None,
        })
    }

    /// Whether a macro that holds it must be expanded where it is used.
    pub fn cites_or_includes(self) -> bool {
        matches!(
            self,
            Self::Result
                | Self::Input
                | Self::InputIfPresent
                | Self::Subfile
                | Self::Import
                | Self::Asset(..)
                | Self::Plot
        )
    }
}
