use super::*;

/// Scans the first of these files.
fn document(files: &[(&str, &str)]) -> Document {
    let root = std::path::absolute("/project").unwrap();
    let read = |path: &Path| {
        let found = files.iter().find(|(name, _)| root.join(name) == path);
        found.map(|(_, text)| text.as_bytes().to_vec()).ok_or(io::ErrorKind::NotFound.into())
    };
    let main = root.join(files[0].0);
    scan(&Paths::new(root.clone()), &main, Language::of(&main).unwrap(), &read).unwrap()
}

/// Each citation as `line key format`, or `line !` for an error.
fn seen(name: &str, text: &str) -> Vec<String> {
    let document = document(&[(name, text)]);
    let line = |spot| document.place(spot).line;
    let cited = document.citations.iter().map(|c| format!("{} {} {}", line(c.spot), c.key, c.format).trim().to_owned());
    cited
        .chain(document.faults.iter().filter(|f| f.gravity > Gravity::Warning).map(|f| format!("{} !", line(f.spot))))
        .collect()
}

fn included(name: &str, text: &str) -> Vec<String> {
    document(&[(name, text)]).inclusions.into_iter().map(|inclusion| inclusion.name).collect()
}

fn expect(name: &str, cases: &[(&str, &[&str])]) {
    for (text, expected) in cases {
        assert_eq!(seen(name, text), *expected, "{text}");
        assert_eq!(seen(name, &format!("\u{feff}{}", text.replace('\n', "\r\n"))), *expected, "from Windows: {text}");
        assert_eq!(seen(name, &text.replace('\n', "\r")), *expected, "with carriage returns: {text}");
    }
}

#[test]
fn latex_citations() {
    expect(
        "a.tex",
        &[
            ("\\result{a_b} $\\result[+.1pct]{c}$\n\\results{d}", &["1 a_b", "1 c +.1pct"]),
            ("\\result % why\n [,d]\n{two\n  words}", &["1 two words ,d"]),
            ("5\\% \\result{a} % \\result{b}\n\\\\% \\result{c}\n\\\\result{d}", &["1 a"]),
            ("\\verb|\\result{a}| \\verb*+%+ \\url{x%20y} \\lstinline[a]{\\result{b}} \\result{c}", &["1 c"]),
            ("\\begin{verbatim}\n\\result{a}\n\\end{verbatim}\\result{b}", &["3 b"]),
            ("\\excludecomment{old}\\begin{old}\\result{a}\\end{old}", &[]),
            ("\\iffalse \\result{a} \\else \\result{b} \\fi \\let\\ifx\\iffalse \\result{c} \\fi", &["1 b", "1 c"]),
            ("\\ifshort\\end{document}\\fi\\result{a}\\end{document}\\result{b}", &["1 a"]),
            ("\\cite[at \\result{a}]{x} \\textcolor{red}{\\result{b}} \\string\\result{c}", &["1 a", "1 b"]),
            ("x\n\\result{a\n\nNext \\emph{paragraph}.", &["2 !"]),
            ("\\emph{\\result{a and \\result{b}}", &["1 !"]),
            ("\\result[.1%]{a}\n\\result{}", &["1 !", "2 !"]),
            ("\\foreach\\x in {a}{\\result{\\x}}", &["1 !"]),
        ],
    );
}

#[test]
fn latex_macros_are_expanded_where_they_are_used() {
    expect(
        "a.tex",
        &[
            (
                "\\newcommand{\\pct}[2][.1pct]{\\result[#1]{#2.acc}}\n\\pct{a}\n\\pct[pct]b",
                &["2 a.acc .1pct", "3 b.acc pct"],
            ),
            ("\\def\\m{a}\\def\\r#1{\\result{\\m.#1}}\n\\r{x}\\def\\m{b}\n\\r{x}", &["2 a.x", "3 b.x"]),
            (
                "\\NewDocumentCommand\\r{O{d}m}{\\result[#1]{#2}}\\let\\s\\r\\let\\t=\\result\n\\s{a}\\t{b}",
                &["2 a d", "2 b"],
            ),
            ("\\newcommand\\acc{\\result{a}}\n\\acc", &["1 a", "2 a"]),
            ("\\newcommand\\citen[1]{\\result{#1}}\\citen{a}", &["1 a"]),
            ("\\def\\loop{\\loop\\result{a}}\\loop \\def\\k{\\k}\n\\result{\\k}", &["1 a", "1 a", "2 !"]),
        ],
    );
    let text = "\\def\\d{figs}\\newcommand\\fig[1]{\\includegraphics*[width=2cm]{\\d/#1}}\\fig{a}\\input b \\addplot+[x] table {c.dat}";
    assert_eq!(included("a.tex", text), ["figs/a", "b", "c.dat"]);
}

#[test]
fn latex_includes_are_followed() {
    let document = document(&[
        ("p/main.tex", "\\usepackage{x,mine}\\input{s/a}\\subfile{s/b}\\import{t/}{d}\\input{s/a.tex}"),
        ("p/mine.sty", "\\newcommand\\r[1]{\\result{#1}}\\input{from-tex}"),
        ("p/s/a.tex", "\n\\r{a}\n\\endinput\n\\result{no}"),
        ("p/s/b.tex", "\\documentclass[../main]{subfiles}\\begin{document}\\input{c}\\end{document}"),
        ("p/s/c.tex", "\\result{c}"),
        ("p/t/d.tex", "\\result{d}"),
    ]);
    let places: Vec<String> =
        document.citations.iter().map(|c| format!("{} {}", document.place(c.spot), c.key)).collect();
    assert_eq!(places, ["p/s/a.tex:2 a", "p/s/c.tex:1 c", "p/t/d.tex:1 d"]);
    assert_eq!(document.faults, []);
}

#[test]
fn a_cycle_is_named() {
    for (a, b, include) in [
        ("a.tex", "b.tex", "\\input{@}"),
        ("a.typ", "b.typ", "#include \"@\""),
        ("a.qmd", "b.qmd", "{{< include @ >}}"),
    ] {
        let document = document(&[(a, &include.replace('@', b)), (b, &format!("\n{}", include.replace('@', a)))]);
        assert!(document.faults[0].message.ends_with(&format!("{a} -> {b} -> {a}")));
        assert_eq!(document.place(document.faults[0].spot).to_string(), format!("{b}:2"));
    }
}

#[test]
fn typst_citations() {
    expect(
        "a.typ",
        &[
            (
                "#result(\"a\") #result(\n\"b\", fmt: \".2f\",\n) $x = result(\"c\", \"d\")$",
                &["1 a", "1 b .2f", "3 c d"],
            ),
            ("// #result(\"a\")\n/* /* */ #result(\"b\") */ `#result(\"c\")` \\#result(\"d\") the result(s)", &[]),
            ("```\n#result(\"a\")\n```\n5\" at https://x.org/#a #result(\"b\")", &["4 b"]),
            ("#let s = \"#result(\\\"a\\\") //\"; \" #table([\" #result(\"b\")], ..result(\"c\"))", &["1 b", "1 c"]),
            ("#if x [a] else [#result(\"a\")] \" #unstale.result(\"b\") #my-result(k) #f.result(k)", &["1 a", "1 b"]),
            ("$\"$\" #result(\"a\")$ #result(\"\\u{e9}\")", &["1 a", "1 é"]),
            ("\n#result(key)\n#result(\"a\" + b)\n#result(\"a\" and more", &["2 !", "3 !", "4 !"]),
        ],
    );
    let text = "#import \"unstale.typ\": *\n#import \"@preview/x:1.0.0\"\n#figure(image(width: 5cm, \"a.png\"))#csv(\"/b.csv\")";
    assert_eq!(included("a.typ", text), ["a.png", "b.csv"]);
}

#[test]
fn markdown_citations() {
    expect(
        "a.md",
        &[
            (
                "<span data-result=\"a\">1</span> <SPAN class=x data-format='.2f' data-result=b></SPAN>",
                &["1 a", "1 b .2f"],
            ),
            ("`<span data-result=a></span>` <!-- <span data-result=b></span> --> \\<span data-result=c></span>", &[]),
            ("- x\n  ```\n  <span data-result=a></span>\n  ```\n\n<table><td><span data-result=b></span>", &["6 b"]),
            ("<div data-result=\"t\">\n\n| a |\n|---|\n\n</div>\n1 < 2 <span data-result=a></span>", &["1 t", "7 a"]),
            ("<span class=\"x data-result=\"a\">1</span>", &["1 !"]),
            ("<span data-result=a>1 and <span data-result=b>2</span>", &["1 b", "1 !"]),
            ("<span data-result=a>1\n\nProse.</span>\n<div data-result=t>\nProse.\n</div>", &["1 !", "4 !"]),
            (
                "<span data-result=\"a></span>\n<span data-result=“a”></span>\n<span data-result=\"a\"/>",
                &["1 !", "2 !", "3 !"],
            ),
        ],
    );
    let text = "![x](a%20b.png?raw=1) ![y][r] <img width=5 src=\"c.svg\"> ![z](https://x.org/d.png)\n\n[r]: e.pdf";
    assert_eq!(included("a.md", text), ["a b.png", "e.pdf", "c.svg"]);
}

#[test]
fn input_past_the_limits_is_refused() {
    let names: Vec<String> = (0..80).map(|at| format!("f{at}.tex")).collect();
    let doubling: Vec<String> = names[1..].iter().map(|next| format!("\\input{{{next}}}").repeat(2)).collect();
    let files: Vec<(&str, &str)> = names.iter().zip(&doubling).map(|(name, text)| (&**name, &**text)).collect();
    let macros: String =
        ('a'..='z').zip('b'..).map(|(old, new)| format!("\\def\\{new}#1{{\\{old}{{#1#1}}}}")).take(25).collect();
    for document in [
        document(&files),
        document(&files[..40]),
        document(&[("a.tex", &format!("\\def\\a#1{{\\result{{k}}}}{macros}\\z{{{}}}", "x".repeat(1000)))]),
        document(&[("a.tex", &"\\begin{verbatim}".repeat(100_000))]),
        document(&[("a.typ", &"#[".repeat(100_000))]),
        document(&[("a.md", &"x <!--".repeat(20_000))]),
    ] {
        assert!(document.faults.iter().any(|fault| fault.message.contains("over the limit")), "{:?}", document.faults);
    }
}

#[test]
fn scrambled_documents_are_read_without_a_crash() {
    const WORDS: &str = "\\result \\input \\def \\a \\verb \\begin \\end \\cite \\let \\iffalse { } [ ] % \\ # #1 é \n \r \" ` $ \
        ( ) result( #result( #let #if image( // /* */ , <span <div \u{20}data-result= > </span> </div> <!-- --> | ![ a 0.93 .";
    let words: Vec<&str> = WORDS.split(' ').chain([" ", " data-result=a>"]).collect();
    let mut random = crate::seeded(1);
    for name in ["a.tex", "a.typ", "a.md"].repeat(2000) {
        let text: String = (0..random(30)).map(|_| words[random(words.len())]).collect();
        let document = document(&[(name, &text)]);
        let mut end = 0;
        for citation in &document.citations {
            document.sources[0].sentence(citation.spot.offset);
            if let Some(slot) = &citation.slot {
                assert!(end <= slot.range.start && !text[slot.range.clone()].contains('<'), "{text}");
                end = slot.range.end;
            }
        }
    }
}

#[test]
fn a_sentence_spans_lines_and_abbreviations() {
    let text = "\\section{Results}\nFirst one. We reach, e.g. here,\n\\result[.2f]{a} on test. Next.";
    let document = document(&[("a.tex", text)]);
    let sentence = document.sources[0].sentence(document.citations[0].spot.offset);
    assert_eq!(sentence, "We reach, e.g. here, \\result[.2f]{a} on test.");
}
