//! Fills in the `@NAME@` blanks of the job files. Both `{{` and `$` have a meaning in those already.

use std::collections::BTreeMap;

/// What goes into the blanks.
#[derive(Default)]
pub struct Blanks {
    /// Templates, each for a blank that has a line to itself.
    parts: BTreeMap<&'static str, &'static str>,
    /// Text that is put in as it is.
    words: BTreeMap<&'static str, String>,
}

impl Blanks {
    pub fn part(&mut self, name: &'static str, template: &'static str) {
        self.parts.insert(name, template);
    }

    pub fn word(&mut self, name: &'static str, text: impl Into<String>) {
        self.words.insert(name, text.into());
    }

    pub fn fill(&self, template: &str) -> String {
        let mut text = String::new();
        for line in template.lines() {
            if let Some(part) = self.part_for(line) {
                let indent = &line[..line.len() - line.trim_start().len()];
                for inner in self.fill(part).lines() {
                    text.extend([indent, inner, "\n"]);
                }
            } else {
                text += &self.with_words(line);
                text.push('\n');
            }
        }
        text
    }

    fn with_words(&self, line: &str) -> String {
        let mut text = String::new();
        let mut rest = line;
        while let Some((before, after)) = rest.split_once('@') {
            let blank = after
                .split_once('@')
                .and_then(|(name, later)| Some((self.words.get(name)?.as_str(), later)));
            let (word, later) = blank.unwrap_or(("@", after));
            text.extend([before, word]);
            rest = later;
        }
        text + rest
    }

    fn part_for(&self, line: &str) -> Option<&'static str> {
        let name = line.trim().strip_prefix('@')?.strip_suffix('@')?;
        self.parts.get(name).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_are_indented_and_words_stay_as_they_are() {
        let mut blanks = Blanks::default();
        blanks.part("STEPS", "- @NAME@\n- b\n");
        blanks.part("NOTHING", "");
        blanks.word("NAME", "@STEPS@ $1");
        assert_eq!(
            blanks.fill("a:\n  @STEPS@\n  @NOTHING@\n"),
            "a:\n  - @STEPS@ $1\n  - b\n"
        );
    }
}
