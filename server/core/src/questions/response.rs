//! From what a caller said to what the agent must be told.

use super::{Choice, Content, Field, Offer, OptionKind, QuestionKind, visible};
use crate::error::{Error, Reason, Result};
use crate::text::quoted;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Response {
    Approve,
    /// With a reason the turn goes on, and without one it ends.
    Deny(Option<String>),
    Text(String),
    Option(String),
    /// The values for each field, by its id.
    Answers(Vec<(String, Vec<String>)>),
}

/// A response that its question takes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Decision {
    /// Any option but a denial.
    Choose(Choice),
    Deny(Option<String>),
    Words(String),
    /// The values of every field, in the form's order.
    Fill(Vec<Vec<String>>),
}

impl Response {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Approve | Self::Deny(None) => 0,
            Self::Deny(Some(text)) | Self::Text(text) | Self::Option(text) => text.len(),
            Self::Answers(answers) => answers.iter().flat_map(|(_, values)| values).map(String::len).sum(),
        }
    }
}

impl Decision {
    /// For Explain, which holds none of the caller's words.
    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Deny(_)) || matches!(self, Self::Choose(choice) if choice.kind == OptionKind::Deny)
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Choose(choice) if choice.kind == OptionKind::AllowOnce => "allowed".into(),
            Self::Choose(choice) => format!("answered with the option {}", quoted(&choice.id)),
            Self::Deny(_) => "denied".into(),
            Self::Words(_) | Self::Fill(_) => "answered".into(),
        }
    }
}

impl Content {
    pub fn decide(&self, offer: &Offer, response: Response) -> Result<Decision> {
        let of_kind = |kind| offer.options.iter().find(|choice| choice.kind == kind);
        let (decision, what) = match response {
            Response::Approve => (of_kind(OptionKind::AllowOnce).cloned().map(Decision::Choose), "bare approval"),
            Response::Deny(None) => (of_kind(OptionKind::Deny).map(|_| Decision::Deny(None)), "denial"),
            Response::Deny(reason) => (offer.takes_reason.then_some(Decision::Deny(reason)), "reason for a denial"),
            Response::Text(text) => (offer.takes_text.then(|| self.in_words(offer, text)), "answer in words"),
            Response::Answers(answers) => (offer.takes_answers.then(|| self.fill(answers)).transpose()?, "`answers`"),
            Response::Option(id) => return self.pick(offer, &id),
        };
        let refusal = || format!("This question takes no {what}. {}", self.advice(offer));
        decision.ok_or_else(|| Reason::CannotRespond.because(refusal()))
    }

    /// The offer's own options, after those of a form that is a single choice.
    pub fn options(&self, offer: &Offer) -> Vec<Choice> {
        let listed = match &self.fields[..] {
            [only] if offer.takes_answers => &only.options[..],
            _ => &[],
        };
        let as_choice = |label: &String| Choice { id: visible(label), label: label.clone(), kind: OptionKind::Other };
        listed.iter().map(|option| as_choice(&option.label)).chain(offer.options.iter().cloned()).collect()
    }

    fn in_words(&self, offer: &Offer, text: String) -> Decision {
        match &self.fields[..] {
            [only] => Decision::Fill(vec![vec![only.as_written(text)]]),
            _ if self.kind == QuestionKind::Plan && offer.takes_reason => Decision::Deny(Some(text)),
            _ => Decision::Words(text),
        }
    }

    fn pick(&self, offer: &Offer, id: &str) -> Result<Decision> {
        let unknown = || Error::invalid(format!("The question has no option {}. {}", quoted(id), self.advice(offer)));
        let choice = self.options(offer).into_iter().find(|choice| choice.id == id).ok_or_else(unknown)?;
        Ok(match choice.kind {
            OptionKind::Deny => Decision::Deny(None),
            _ if offer.options.contains(&choice) => Decision::Choose(choice),
            _ => Decision::Fill(vec![vec![choice.label]]),
        })
    }

    fn fill(&self, answers: Vec<(String, Vec<String>)>) -> Result<Decision> {
        let mut filled = vec![Vec::new(); self.fields.len()];
        for (id, values) in answers {
            let Some(at) = self.fields.iter().position(|field| visible(&field.id) == id) else {
                return Err(Error::invalid(format!(
                    "The form has no field {}. Use {}.",
                    quoted(&id),
                    self.field_ids()
                )));
            };
            let values = values.into_iter().filter(|value| !value.trim().is_empty());
            filled[at].extend(values.map(|value| self.fields[at].as_written(value)));
        }
        for (field, values) in self.fields.iter().zip(&mut filled) {
            // Keys that tick a box twice would clear it.
            let mut seen = std::collections::HashSet::new();
            values.retain(|value| seen.insert(value.clone()));
            let fault = match values.len() {
                0 => "has no value. Answer every field at once",
                2.. if !field.multiple => "takes one value. Leave the others out",
                _ => continue,
            };
            return Err(Error::invalid(format!("The field {} {fault}.", quoted(&field.id))));
        }
        Ok(Decision::Fill(filled))
    }

    fn field_ids(&self) -> String {
        self.fields.iter().take(20).map(|field| quoted(&field.id)).collect::<Vec<_>>().join(", ")
    }

    fn advice(&self, offer: &Offer) -> String {
        let ids: Vec<_> = self.options(offer).iter().take(20).map(|choice| quoted(&choice.id)).collect();
        let ways = [
            (!ids.is_empty()).then(|| format!("an `option_id` of {}", ids.join(", "))),
            offer.takes_answers.then(|| format!("`answers` for the fields {}", self.field_ids())),
            offer.takes_text.then(|| "`text`".into()),
            offer.takes_reason.then(|| "`deny` with a reason".into()),
        ];
        let ways: Vec<_> = ways.into_iter().flatten().collect();
        if ways.is_empty() { "Answer it in its terminal.".into() } else { format!("It takes {}.", ways.join(", or ")) }
    }
}

impl Field {
    /// A caller is shown an option with its hidden characters spelled out, and the agent must get the original.
    fn as_written(&self, value: String) -> String {
        let option = self.options.iter().find(|option| visible(&option.label) == value);
        option.map_or(value, |option| option.label.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::questions::FieldOption;

    fn form(fields: &[(&str, bool)]) -> (Content, Offer) {
        let options = ["Red", "Bl\u{202e}ue"].map(|label| FieldOption { label: label.into(), ..Default::default() });
        let field = |&(id, multiple): &(&str, bool)| Field {
            id: id.into(),
            text: "?".into(),
            options: options.to_vec(),
            multiple,
        };
        let content =
            Content { kind: QuestionKind::Form, fields: fields.iter().map(field).collect(), ..Default::default() };
        let takes_text = fields.len() == 1;
        (content, Offer { options: vec![Choice::deny()], takes_text, takes_reason: true, takes_answers: true })
    }

    fn answers(given: &[(&str, &str)]) -> Response {
        Response::Answers(given.iter().map(|(id, value)| (id.to_string(), vec![value.to_string()])).collect())
    }

    #[test]
    fn a_form_takes_only_a_whole_answer() {
        let (one, two) = (form(&[("a", false)]), form(&[("a", false), ("b", true)]));
        for ((content, offer), response, expected) in [
            (&one, Response::Approve, r#"takes no bare approval. It takes an `option_id` of "Red""#),
            (&one, Response::Option("Red".into()), r#"Fill([["Red"]])"#),
            (&one, Response::Option("deny".into()), "Deny(None)"),
            (&one, Response::Option("Green".into()), r#"no option "Green""#),
            (&one, Response::Text("Green".into()), r#"Fill([["Green"]])"#),
            (&one, answers(&[("a", "Bl\\u{202e}ue")]), r#"Fill([["Bl\u{202e}ue"]])"#),
            (&two, Response::Text("Red".into()), "takes no answer in words"),
            (&two, Response::Option("Red".into()), r#"no option "Red""#),
            (&two, answers(&[("b", "x"), ("a", "Red"), ("b", "y"), ("b", "x")]), r#"Fill([["Red"], ["x", "y"]])"#),
            (&two, answers(&[("a", "Red"), ("b", " ")]), r#""b" has no value"#),
            (&two, answers(&[("a", "Red"), ("a", "x"), ("b", "y")]), r#""a" takes one value"#),
            (&two, answers(&[("c", "Red")]), r#"no field "c". Use "a", "b""#),
        ] {
            let outcome = content.decide(offer, response.clone());
            let outcome = outcome.map_or_else(|error| error.message, |decision| format!("{decision:?}"));
            assert!(outcome.contains(expected), "{response:?} gave {outcome}");
        }
    }

    #[test]
    fn an_approval_is_never_a_wider_yes() {
        let always = Choice { id: "always".into(), label: "Always".into(), kind: OptionKind::AllowAlways };
        let (content, once) = (Content::default(), Choice::allow("Once"));
        let offer = Offer { options: vec![always.clone(), once.clone()], ..Offer::default() };
        assert_eq!(content.decide(&offer, Response::Approve).unwrap(), Decision::Choose(once));
        let offer = Offer { options: vec![always], ..Offer::default() };
        assert_eq!(content.decide(&offer, Response::Approve).unwrap_err().reason, Reason::CannotRespond);
    }
}
