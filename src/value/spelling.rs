//! The ways in which compilers spell what a user types.

/// `name`, then its template arguments as compilers space and word them.
pub fn template_spellings(name: &str) -> Vec<String> {
    let spaced =
        name.replace(", ", ",").replace(',', ", ").replace(">>", "> >").replace(">>", "> >");
    let mut spellings = vec![name.to_owned(), spaced.clone(), in_words_of_gcc(&spaced)];
    spellings.dedup();
    spellings
}

/// `name` with its template arguments as gcc spells them: `short` is `short int`.
fn in_words_of_gcc(name: &str) -> String {
    let respell = |piece: &str| {
        let argument = piece.trim_end_matches(['<', ',', '>']).trim();
        let spelled = match argument {
            "short" | "long" | "long long" | "unsigned" => format!("{argument} int"),
            _ => match argument.strip_prefix("unsigned ") {
                Some(size @ ("short" | "long" | "long long")) => format!("{size} unsigned int"),
                _ => return piece.to_owned(),
            },
        };
        piece.replacen(argument, &spelled, 1)
    };
    name.split_inclusive(['<', ',', '>']).map(respell).collect()
}
