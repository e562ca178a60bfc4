//! What a person's keys mean.
//!
//! An answer is a number and Enter. No two questions in a row have the same numbers, so one that is typed as a
//! question gives way to the next answers neither.

use std::mem;

use agenthost_server::bridge::{Answer, Call, Deed, Field, Question};

use super::{display::Display, questions::Asking};
use crate::common::keys::Key;

const MAX_DRAFT: usize = 1 << 20;
const LAST_NUMBER: usize = 90;

pub enum Wish {
    Prompt(String),
    Answer(u64, Answer),
    Interrupt,
    Quit,
}

#[derive(Default)]
pub struct Keyboard {
    /// A prompt. It is kept while a question has the keys.
    draft: String,
    dialog: Option<Dialog>,
    numbers_used: usize,
}

struct Dialog {
    ask: u64,
    question: Question,
    typed: String,
    /// Of a form's earlier fields.
    values: Vec<Vec<String>>,
    first_number: usize,
    was_warned: bool,
}

impl Keyboard {
    pub fn has_draft(&self) -> bool {
        !self.draft.is_empty()
    }

    /// The sign and the text of the input row, unless there is nothing to type for.
    pub fn row(&self, is_idle: bool) -> Option<(&str, &str)> {
        match &self.dialog {
            Some(dialog) => Some(("? ", &dialog.typed)),
            None => (is_idle || self.has_draft()).then_some(("> ", &self.draft)),
        }
    }

    /// Shows the oldest open question, unless it shows already.
    pub fn offer(&mut self, oldest: Option<&Asking>, display: &mut Display) {
        if self.dialog.as_ref().map(|dialog| dialog.ask) == oldest.map(|asking| asking.ask) {
            return;
        }
        self.dialog = oldest.map(|Asking { ask, question, .. }| {
            display.block('?', &question.plan.iter().chain([&question.text]).cloned().collect::<Vec<_>>().join("\n"));
            let Call { cwd, input_json, deed, .. } = &question.call;
            cwd.iter().for_each(|folder| display.block('?', &format!("in {folder}")));
            // A command is all that matters of its input, and the rest is shown already.
            if *deed != Deed::Shell
                && question.plan.is_none()
                && question.fields.is_empty()
                && !question.text.contains(input_json)
            {
                let input = serde_json::from_str::<serde_json::Value>(input_json);
                display.block('?', &input.map_or(input_json.clone(), |input| format!("{input:#}")));
            }
            if question.call.is_cut {
                display.block('!', "The call is too large to be shown whole.");
            }
            Dialog {
                ask: *ask,
                question: question.clone(),
                typed: String::new(),
                values: Vec::new(),
                first_number: 0,
                was_warned: false,
            }
        });
        self.show_options(display);
    }

    fn show_options(&mut self, display: &mut Display) {
        let Some(dialog) = &mut self.dialog else { return };
        if self.numbers_used > LAST_NUMBER {
            self.numbers_used = 0;
        }
        dialog.first_number = self.numbers_used + 1;
        let (labels, advice) = match dialog.field() {
            Some(Field { text, options, multiple, .. }) => {
                display.block('?', text);
                let how = if *multiple { "Type numbers, or your answer" } else { "Type a number, or your answer" };
                (
                    options.iter().map(|(label, _)| label.as_str()).collect(),
                    if options.is_empty() { "Type your answer" } else { how },
                )
            }
            None => {
                let labels = dialog.question.choices.iter().map(|choice| choice.label.as_str());
                (labels.chain(["Deny"]).collect::<Vec<_>>(), "Type a number, and after that of Deny any reason")
            }
        };
        for label in labels {
            self.numbers_used += 1;
            display.block('│', &format!("{}. {}", self.numbers_used, label.replace('\n', " ")));
        }
        display.block('│', &format!("{advice}, and press Enter. Esc stops the turn."));
    }

    pub fn press(&mut self, key: Key, is_idle: bool, display: &mut Display) -> Option<Wish> {
        let is_asked = self.dialog.is_some();
        let text = self.dialog.as_mut().map_or(&mut self.draft, |dialog| &mut dialog.typed);
        match key {
            Key::Char(char) if text.len() < MAX_DRAFT => text.push(char),
            Key::Paste(paste) if text.len() + paste.len() <= MAX_DRAFT => *text += &paste,
            Key::Char(_) | Key::Paste(_) => display.remark('!', "That is more than 1 MiB of text, and was left out."),
            Key::Backspace => drop(text.pop()),
            Key::Clear | Key::Cancel if !text.is_empty() => text.clear(),
            Key::Escape | Key::Cancel => return Some(Wish::Interrupt),
            Key::Quit if text.is_empty() && is_idle => return Some(Wish::Quit),
            Key::Enter if text.trim().is_empty() => {}
            Key::Enter if is_asked => return self.enter_answer(display),
            Key::Enter if is_idle => return Some(Wish::Prompt(mem::take(text))),
            Key::Enter => {
                display.remark('!', "The agent is working. Press Enter again when it is done, or Esc to stop it.")
            }
            Key::Clear | Key::Quit | Key::Suspend => {}
        }
        None
    }

    fn enter_answer(&mut self, display: &mut Display) -> Option<Wish> {
        let dialog = self.dialog.as_mut()?;
        let typed = mem::take(&mut dialog.typed);
        let is_earlier = typed.trim().parse().is_ok_and(|number: usize| (1..dialog.first_number).contains(&number));
        if dialog.field().is_some() && is_earlier && !mem::replace(&mut dialog.was_warned, true) {
            display.remark(
                '!',
                &format!("{typed} was an option of an earlier question. Type it again if it is your answer."),
            );
            return None;
        }
        let answer = match dialog.field() {
            None => dialog.decision(typed.trim()),
            Some(field) => {
                dialog.values.push(dialog.values_of(field, typed.trim()));
                dialog.field().is_none().then(|| Answer::Fill(mem::take(&mut dialog.values)))
            }
        };
        match answer {
            Some(answer) => return Some(Wish::Answer(dialog.ask, answer)),
            None if dialog.question.fields.is_empty() => {
                display.remark('!', &format!("That is none of the numbers above: {typed}"))
            }
            None => self.show_options(display),
        }
        None
    }

    /// After an answer that did not fit.
    pub fn ask_again(&mut self) {
        self.dialog = None;
    }
}

impl Dialog {
    fn field(&self) -> Option<&Field> {
        self.question.fields.get(self.values.len())
    }

    fn index(&self, word: &str) -> Option<usize> {
        word.parse::<usize>().ok()?.checked_sub(self.first_number)
    }

    fn decision(&self, typed: &str) -> Option<Answer> {
        let (word, rest) = typed.split_once([' ', ',']).unwrap_or((typed, ""));
        if self.index(word)? == self.question.choices.len() {
            return Some(Answer::Deny(Some(rest.trim().to_owned()).filter(|reason| !reason.is_empty())));
        }
        self.question.choices.get(self.index(typed)?).map(|choice| Answer::Choose(choice.id.clone()))
    }

    fn values_of(&self, field: &Field, typed: &str) -> Vec<String> {
        let words = typed.split([' ', ',']).filter(|word| !word.is_empty());
        let labels: Option<Vec<_>> = words.map(|word| Some(field.options.get(self.index(word)?)?.0.clone())).collect();
        labels.filter(|labels| labels.len() == 1 || field.multiple && !labels.is_empty()).unwrap_or(vec![typed.into()])
    }
}
