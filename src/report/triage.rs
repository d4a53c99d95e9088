//! Grouping many reports or cores by the place of the crash.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Site, store};
use crate::error::Context;
use crate::target::is_core;
use crate::{Debugger, Result};

const COMPRESSED: [&str; 5] = ["zst", "lz4", "xz", "gz", "bz2"];

/// The part of a report that triage reads and shows.
#[derive(Debug, Serialize, Deserialize)]
pub struct StoredReport {
    pub kind: String,
    pub signal: Option<String>,
    pub cause: String,
    pub summary: String,
    pub symbol: Option<String>,
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub source: Option<String>,
    pub site: Option<Site>,
    pub instruction: Option<StoredInstruction>,
    pub stack: Vec<StoredFrame>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allocated: Option<Vec<StoredFrame>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub freed: Option<Vec<StoredFrame>>,
    #[serde(skip_serializing)]
    pub rank: Option<u64>,
    #[serde(skip_serializing)]
    host: Option<String>,
    #[serde(skip_serializing)]
    lanes: Vec<StoredLane>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StoredInstruction {
    pub text: String,
    pub bytes: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StoredFrame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Debug, Deserialize)]
struct StoredLane {
    lane: usize,
    state: String,
}

/// Some of the crashes in a group.
#[derive(Debug, Default, Serialize)]
pub struct Members {
    pub ranks: BTreeSet<u64>,
    pub count: usize,
}

/// The members of a group that have the same guilty lanes.
#[derive(Debug, Serialize)]
pub struct LaneSet {
    pub lanes: Vec<usize>,
    #[serde(flatten)]
    pub members: Members,
}

/// The crashes at one site.
#[derive(Debug, Serialize)]
pub struct Group {
    pub ranks: BTreeSet<u64>,
    pub count: usize,
    pub hosts: BTreeSet<String>,
    /// That of the lowest rank, which is the first of `files`.
    #[serde(flatten)]
    pub example: StoredReport,
    pub faulting_lanes: Vec<LaneSet>,
    /// The ranks that have each cause.
    pub causes: BTreeMap<String, Members>,
    pub files: Vec<String>,
}

/// What was found, the largest group first.
pub struct Triage {
    pub groups: Vec<Group>,
    /// One line for each file that could not be read.
    pub problems: Vec<String>,
}

/// Reads `paths`, which are reports, cores or folders of them. `debugger` serves for the cores,
/// and `after_core` hears when it is done with each.
pub fn triage(
    paths: &[PathBuf],
    debugger: &mut Debugger,
    mut after_core: impl FnMut(&Path),
) -> Triage {
    let (mut files, mut problems) = (Vec::new(), Vec::new());
    for path in paths {
        match if path.is_dir() { candidates_in(path) } else { Ok(vec![path.clone()]) } {
            Ok(found) => files.extend(found),
            Err(error) => problems.push(error.to_string()),
        }
    }
    files.sort();
    files.dedup();
    let load = |path: &PathBuf| {
        let is_dump = !is_json(path) && (has_core_name(path) || is_core(path));
        (!is_dump).then(|| store::load(path).context(path.display()))
    };
    let loaded: Vec<_> = files.par_iter().map(load).collect();
    let mut reports = Vec::new();
    for (path, report) in files.iter().zip(loaded) {
        let report = report.unwrap_or_else(|| {
            let report = read_core(path, debugger);
            after_core(path);
            report
        });
        match report {
            Ok(report) => reports.push((path.to_string_lossy().into_owned(), report)),
            Err(error) => problems.push(error.to_string()),
        }
    }
    Triage { groups: group(reports), problems }
}

fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "json")
}

/// `core`, `core.1234`, `core.app.1234.gz` or `app.core`, which is worth naming even if it is
/// damaged beyond recognition.
fn has_core_name(path: &Path) -> bool {
    let name = crate::view::file_name(path);
    let is_telling = |part: &str| part.parse::<u64>().is_ok() || COMPRESSED.contains(&part);
    let mut parts = name.split(['.', '-']);
    name.split('.').next_back() == Some("core")
        || parts.next() == Some("core") && parts.any(is_telling)
}

/// Hidden files are left out: a report is one until it is whole.
fn candidates_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).context(folder.display())?;
    let entries = entries.collect::<Result<Vec<_>, _>>().context(folder.display())?;
    let visible = entries.iter().filter(|it| !it.file_name().as_encoded_bytes().starts_with(b"."));
    let is_candidate =
        |path: &PathBuf| is_json(path) || path.is_file() && has_core_name(path) || is_core(path);
    Ok(visible.map(|entry| entry.path()).filter(is_candidate).collect())
}

fn read_core(path: &Path, debugger: &mut Debugger) -> Result<StoredReport> {
    let report = super::report_core(debugger, path)?;
    serde_json::to_value(report).and_then(serde_json::from_value).context(path.display())
}

fn group(mut reports: Vec<(String, StoredReport)>) -> Vec<Group> {
    reports.sort_by_key(|(_, report)| report.rank.unwrap_or(u64::MAX));
    let mut by_site: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for (path, report) in reports {
        let StoredReport { kind, signal, site, symbol, cause, .. } = &report;
        // One instruction can both leave its block and make a NaN.
        let catch = (kind == "caught").then(|| cause.clone());
        let key = (catch, signal.clone(), site.clone(), symbol.clone());
        by_site.entry(key).or_default().push((path, report));
    }
    let mut groups: Vec<_> = by_site.into_values().filter_map(merge).collect();
    groups.sort_by(|a, b| (b.count, &a.ranks, &a.files).cmp(&(a.count, &b.ranks, &b.files)));
    groups
}

fn members_by<K: Ord>(
    reports: &[StoredReport],
    key: impl Fn(&StoredReport) -> K,
) -> BTreeMap<K, Members> {
    let mut all = BTreeMap::<K, Members>::new();
    for report in reports {
        let members = all.entry(key(report)).or_default();
        members.ranks.extend(report.rank);
        members.count += 1;
    }
    all
}

fn merge(members: Vec<(String, StoredReport)>) -> Option<Group> {
    let (files, reports): (Vec<_>, Vec<_>) = members.into_iter().unzip();
    let by_lanes = members_by(&reports, |report| {
        let guilty = report.lanes.iter().filter(|lane| lane.state == "fault");
        guilty.map(|lane| lane.lane).collect()
    });
    let mut faulting_lanes: Vec<_> =
        by_lanes.into_iter().map(|(lanes, members)| LaneSet { lanes, members }).collect();
    faulting_lanes.sort_by_key(|set| std::cmp::Reverse(set.members.count));
    Some(Group {
        ranks: reports.iter().filter_map(|report| report.rank).collect(),
        count: reports.len(),
        hosts: reports.iter().filter_map(|report| report.host.clone()).collect(),
        causes: members_by(&reports, |report| report.cause.clone()),
        example: reports.into_iter().next()?,
        faulting_lanes,
        files,
    })
}
