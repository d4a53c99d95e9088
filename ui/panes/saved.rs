//! What comes back the next time that a program is opened: breakpoints, watches and lane formats.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use lanedb::Session;
use serde::{Deserialize, Serialize};

use super::model::LaneLook;

const VERSION: u64 = 1;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// Groups of commands. If the first of a group fails, the others are left out.
    pub commands: Vec<Vec<String>>,
    pub lanes: LaneLook,
}

/// Keeps the file of the session's program up to date.
#[derive(Default)]
pub struct Keeper {
    program: Option<PathBuf>,
    /// `None` if nothing may be written.
    file: Option<PathBuf>,
    /// What the file stands for. Nothing is written until the session differs from it.
    kept: State,
}

impl Keeper {
    /// The state to restore, if the session has another program than at the last call.
    pub fn recall(&mut self, session: &Session) -> Result<Option<State>, String> {
        let program = session.program_path().filter(|&now| Some(now) != self.program.as_deref());
        let Some(program) = program else { return Ok(None) };
        *self = Self { program: Some(program.into()), file: file_for(program), ..Self::default() };
        let Some(file) = self.file.clone() else { return Ok(None) };
        let complaint =
            |cause: &dyn std::fmt::Display| format!("{} is ignored: {cause}", file.display());
        let bytes = match std::fs::read(&file) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(None);
            }
            other => other.map_err(|cause| complaint(&cause))?,
        };
        let json: serde_json::Value =
            serde_json::from_slice(&bytes).map_err(|it| complaint(&it))?;
        if json["version"] != VERSION {
            self.file = None;
            return Err(complaint(&"it is from another version of lanedb, and is left as it is"));
        }
        self.kept = serde_json::from_value(json).map_err(|cause| complaint(&cause))?;
        Ok(Some(self.kept.clone()))
    }

    /// Writes the file if anything has changed. A failure is reported once.
    pub fn keep(&mut self, session: &Session, lanes: &LaneLook) -> Result<(), String> {
        let now = State { commands: session.setup_commands(), lanes: lanes.clone() };
        let has_changed = std::mem::replace(&mut self.kept, now) != self.kept;
        let Some(file) = self.file.take_if(|_| has_changed) else { return Ok(()) };
        write(&file, &self.kept)
            .map_err(|cause| format!("cannot save {}: {cause}", file.display()))?;
        self.file = Some(file);
        Ok(())
    }
}

/// The program's real path, below the folder for state.
fn file_for(program: &Path) -> Option<PathBuf> {
    let real = program.canonicalize().ok()?;
    let folder = dirs::state_dir()?.join("lanedb/programs");
    Some(folder.join(real.strip_prefix("/").ok()?).with_added_extension("json"))
}

/// A reader finds the old file or the new one, whatever happens on the way.
fn write(file: &Path, state: &State) -> io::Result<()> {
    let folder = file.parent().ok_or(ErrorKind::NotFound)?;
    std::fs::create_dir_all(folder)?;
    let mut partial = tempfile::NamedTempFile::new_in(folder)?;
    let mut json = serde_json::to_value(state)?;
    json["version"] = VERSION.into();
    partial.write_all(&serde_json::to_vec_pretty(&json)?)?;
    partial.as_file().sync_data()?;
    partial.persist(file)?;
    Ok(())
}
