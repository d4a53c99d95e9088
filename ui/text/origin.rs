//! The trail of a value as text.

use lanedb::diagnose::{Origin, OriginStep};

fn with_value(place: &str, value: &Option<String>) -> String {
    value.as_ref().map_or(place.into(), |value| format!("{place} = {value}"))
}

/// A line for each.
pub fn trail_steps(origin: &Origin) -> Vec<String> {
    let position = |step: &OriginStep| {
        step.file
            .as_ref()
            .zip(step.line)
            .map_or(step.address.to_string(), |(file, line)| format!("{file}:{line}"))
    };
    let widest =
        |width: &dyn Fn(&OriginStep) -> usize| origin.steps.iter().map(width).max().unwrap_or(0);
    let (first, second) =
        (widest(&|step| position(step).len()), widest(&|step| step.instruction.len()));
    let digits = widest(&|step| step.step.unwrap_or_default().to_string().len());
    let line = |step: &OriginStep| {
        format!(
            "{}{:first$}  {:second$}  {} was {}",
            step.step.map(|number| format!("step {number:<digits$}  ")).unwrap_or_default(),
            position(step),
            step.instruction,
            with_value(&step.place, &step.value),
            step.how
        )
    };
    origin.steps.iter().map(line).collect()
}

pub fn trail(origin: &Origin) -> String {
    let advice = if origin.recorded || origin.end.ends_with("was made") {
        ""
    } else {
        " A recording can tell more: see `help record`."
    };
    let names = origin.named_in.as_ref().map(|it| format!("The variables are those of {it}.\n"));
    let names = names.unwrap_or_default();
    format!(
        "{}\n{}The trail ends: {}.{advice}\n{names}",
        with_value(&origin.place, &origin.value),
        super::lines(&trail_steps(origin), |line| format!("  {line}")),
        origin.end
    )
}
