//! The styles, by what they mean.
//!
//! They use the terminal's own background and its 16 colours, less yellow, white and black, so
//! that they read on dark and on light. Whatever a colour says, a shape or a word says too.

use ratatui::style::Style;

pub struct Theme {
    /// If not, every colour is taken out of the finished frame, the program's own too.
    pub has_colour: bool,
    pub border: Style,
    pub title: Style,
    pub focused_title: Style,
    /// What matters least: line numbers, lanes that are off, tabs that are not shown.
    pub faint: Style,
    pub strong: Style,
    /// Keys, and the cursor.
    pub accent: Style,
    /// Where the program stands.
    pub current: Style,
    pub breakpoint: Style,
    pub fault: Style,
    /// NaNs, infinities, hints and guesses.
    pub notable: Style,
    pub function: Style,
    pub mnemonic: Style,
    pub register: Style,
}

impl Default for Theme {
    fn default() -> Self {
        let plain = Style::new();
        Self {
            has_colour: true,
            border: plain.dim(),
            title: plain.bold(),
            focused_title: plain.cyan().bold().reversed(),
            faint: plain.dim(),
            strong: plain.bold(),
            accent: plain.cyan().bold(),
            current: plain.green().bold(),
            breakpoint: plain.red(),
            fault: plain.red().bold(),
            notable: plain.magenta(),
            function: plain.blue().bold(),
            mnemonic: plain.blue(),
            register: plain.cyan(),
        }
    }
}

impl Theme {
    pub fn from_environment() -> Self {
        let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self { has_colour, ..Self::default() }
    }
}
