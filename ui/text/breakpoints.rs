//! Breakpoints as text.

use lanedb::view::{BreakpointKind, BreakpointView, SiteTest, SiteView};

use super::columns;

/// The name in announcements, and the name in the list.
pub fn names(kind: BreakpointKind) -> (&'static str, &'static str) {
    match kind {
        BreakpointKind::Breakpoint => ("Breakpoint", "breakpoint"),
        BreakpointKind::Dprintf => ("Dprintf", "dprintf"),
        BreakpointKind::Catchpoint => ("Catchpoint", "catchpoint"),
        BreakpointKind::HardwareWatchpoint => ("Hardware watchpoint", "hw watchpoint"),
        BreakpointKind::Watchpoint => ("Watchpoint", "watchpoint"),
        BreakpointKind::ReadWatchpoint => ("Hardware read watchpoint", "read watchpoint"),
        BreakpointKind::AccessWatchpoint => {
            ("Hardware access (read/write) watchpoint", "acc watchpoint")
        }
    }
}

/// "Breakpoint", or "Temporary breakpoint".
pub fn title(name: &str, temporary: bool) -> String {
    if temporary { format!("Temporary {}", name.to_lowercase()) } else { name.into() }
}

fn has_address(breakpoint: &BreakpointView) -> bool {
    matches!(breakpoint.kind, BreakpointKind::Breakpoint | BreakpointKind::Dprintf)
}

pub fn announce(breakpoint: &BreakpointView) -> String {
    let BreakpointView { number, what, .. } = breakpoint;
    let name = title(names(breakpoint.kind).0, breakpoint.temporary);
    match &breakpoint.locations[..] {
        _ if breakpoint.kind == BreakpointKind::Catchpoint => format!("{name} {number} ({what})\n"),
        _ if !has_address(breakpoint) => format!("{name} {number}: {what}\n"),
        [] => format!("{name} {number} ({what}) pending.\n"),
        [SiteView { address, file: Some(file), line: Some(line), .. }] => {
            format!("{name} {number} at {address}: file {file}, line {line}.\n")
        }
        [site] => format!("{name} {number} at {}\n", site.address),
        [first, ..] => format!(
            "{name} {number} at {}: {what}. ({} locations)\n",
            first.address,
            breakpoint.locations.len()
        ),
    }
}

fn site_cells(site: &SiteView) -> [String; 2] {
    let function = site.function.as_ref().map(|function| format!("in {function} "));
    let place = site.file.as_ref().zip(site.line).map(|(file, line)| format!("at {file}:{line}"));
    [format!("{:#018x}", site.address.0), function.unwrap_or_default() + &place.unwrap_or_default()]
}

pub fn list(breakpoints: &[BreakpointView]) -> String {
    if breakpoints.is_empty() {
        return "No breakpoints or watchpoints.\n".into();
    }
    let mut rows = vec![
        ["Num    ", "Type          ", "Disp", "Enb", "Address", "What"].map(String::from).to_vec(),
    ];
    for breakpoint in breakpoints {
        let yes_or_no = |is_on| String::from(if is_on { "y" } else { "n" });
        let place = match &breakpoint.locations[..] {
            [] => [
                if has_address(breakpoint) { "<PENDING>" } else { "" }.into(),
                breakpoint.what.clone(),
            ],
            [site] => site_cells(site),
            _ => ["<MULTIPLE>".into(), breakpoint.what.clone()],
        };
        let disposition = if breakpoint.temporary { "del" } else { "keep" };
        let start = [
            breakpoint.number.to_string(),
            names(breakpoint.kind).1.into(),
            disposition.into(),
            yes_or_no(breakpoint.enabled),
        ];
        rows.push([&start[..], &place].concat());
        rows.extend(details(breakpoint).into_iter().map(|detail| vec![format!("\t{detail}")]));
        for (number, site) in
            (1..).zip(&breakpoint.locations).filter(|_| breakpoint.locations.len() > 1)
        {
            let start = [
                format!("{}.{number}", breakpoint.number),
                String::new(),
                String::new(),
                yes_or_no(site.enabled),
            ];
            rows.push([&start[..], &site_cells(site)].concat());
        }
    }
    columns(&rows)
}

fn details(breakpoint: &BreakpointView) -> Vec<String> {
    let BreakpointView { hits, ignore_count, .. } = *breakpoint;
    let noun =
        if breakpoint.kind == BreakpointKind::Catchpoint { "catchpoint" } else { "breakpoint" };
    let facts = [
        breakpoint.condition.as_ref().map(|condition| format!("stop only if {condition}")),
        breakpoint.thread.as_ref().map(|thread| format!("stop only in thread {thread}")),
        (hits > 0)
            .then(|| format!("{noun} already hit {hits} time{}", if hits == 1 { "" } else { "s" })),
        (ignore_count > 0).then(|| format!("ignore next {ignore_count} hits")),
    ];
    let commands = breakpoint.commands.iter().map(|command| command.replace('\n', "\n\t  "));
    facts.into_iter().flatten().chain(tests(breakpoint)).chain(commands).collect()
}

/// How the condition and the ignore count are tested: one line, unless the locations differ.
fn tests(breakpoint: &BreakpointView) -> Vec<String> {
    let line = |test: &SiteTest| match test {
        SiteTest::CompiledCode => "tested by compiled code in the program".into(),
        SiteTest::Trap { reason } => format!("tested at a trap: {reason}"),
    };
    let sites = &breakpoint.locations;
    if sites.iter().all(|site| site.test == sites[0].test) {
        return sites.iter().take(1).filter_map(|site| site.test.as_ref()).map(line).collect();
    }
    let numbered = (1..).zip(sites).filter_map(|(index, site)| Some((index, site.test.as_ref()?)));
    numbered.map(|(index, test)| format!("{}.{index} {}", breakpoint.number, line(test))).collect()
}
