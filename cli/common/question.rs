//! Shows a question in full, with the commands that answer it.

use agenthost_client::{
    Client,
    v1::{ListQuestionsRequest, OptionKind, Question, QuestionField, QuestionKind},
};
use serde_json::Value;

use super::{inert, render};

/// Fetches by itself each question that did not fit its response whole.
pub async fn complete(client: &Client, questions: &mut [Question]) {
    for question in questions.iter_mut().filter(|question| question.truncated) {
        let (terminal_id, question_id) = (question.terminal_id.clone(), question.question_id.clone());
        let request = ListQuestionsRequest { terminal_id, question_id, ..Default::default() };
        // Without an answer it stays marked as cut.
        if let Some(whole) =
            client.agents().list_questions(request).await.ok().and_then(|it| it.into_inner().questions.pop())
        {
            *question = whole;
        }
    }
}

pub fn show_all(questions: &[Question]) -> String {
    questions.iter().map(show).collect::<Vec<_>>().join("\n")
}

pub fn show(question: &Question) -> String {
    let Question { question_id, terminal_id, agent_id, .. } = question;
    let (kind, age) = (render::words(question.kind().as_str_name()), render::age(question.asked_at));
    let mut shown = format!("{agent_id} in {} asks ({kind}, {age} ago):\n", inert::line(terminal_id));
    shown += &match question.kind() {
        QuestionKind::Form if !question.fields.is_empty() => question.fields.iter().map(field).collect(),
        QuestionKind::Plan => quote(&question.text) + &quote(&question.plan),
        _ => quote(&question.text) + &quote(&rest_of_input(question)),
    };
    if question.kind() == QuestionKind::Permission && !question.cwd.is_empty() {
        shown += &format!("In the folder {}\n", inert::line(&question.cwd));
    }
    if question.truncated {
        shown += "This is only a part of it: the rest was over the limit, and was cut.\n";
    }
    let ways = ways_to_answer(question);
    if ways.is_empty() {
        return shown + "Only a person in its terminal can answer it.\n";
    }
    // With its id, a command that is run later cannot answer the next question.
    shown += &format!("Answer with `agenthost respond {} --question {question_id}` and one of:\n", word(terminal_id));
    let ways = render::fields(ways.iter().map(|(option, effect)| (option.as_str(), effect.clone())));
    shown + &ways.lines().map(|line| format!("  {line}\n")).collect::<String>()
}

/// Behind a bar, so that no line of it can pass for one of ours.
fn quote(text: &str) -> String {
    text.lines().map(|line| format!("  │ {line}\n")).collect()
}

fn field(field: &QuestionField) -> String {
    let several = if field.multiple { " (one or more)" } else { "" };
    let options = field.options.iter().map(|option| match option.description.as_str() {
        same if same.is_empty() || same == option.label => format!("\n  - {}", option.label),
        description => format!("\n  - {}: {description}", option.label),
    });
    quote(&format!("{}. {}{several}{}", field.field_id, field.text, options.collect::<String>()))
}

/// The members of the call's input that its text does not show, such as what a file would be filled with.
fn rest_of_input(question: &Question) -> String {
    let Ok(Value::Object(members)) = serde_json::from_str(&question.input_json) else {
        return question.input_json.clone();
    };
    let member = |(name, value): (&String, &Value)| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let text = text.split('\n').map(|line| inert::line(line).replace("\\t", "\t")).collect::<Vec<_>>().join("\n  ");
        let is_shown = value.as_str().is_some_and(|raw| question.text.ends_with(&format!(": {raw}")));
        (!is_shown).then(|| format!("{}: {text}\n", inert::line(name)))
    };
    members.iter().filter_map(member).collect()
}

fn ways_to_answer(question: &Question) -> Vec<(String, String)> {
    let mut ways = Vec::new();
    for option in &question.options {
        let flag = match option.kind() {
            OptionKind::AllowOnce => "--approve".into(),
            OptionKind::Deny => "--deny".into(),
            _ => format!("--option {}", word(&option.option_id)),
        };
        ways.push((flag, option.label.clone()));
    }
    let in_words = if question.kind() == QuestionKind::Plan { "Say what to change" } else { "Answer in words" };
    let answers = question.fields.iter().map(|field| format!("--answer {}=VALUE", word(&field.field_id)));
    let others = [
        (question.takes_reason, "--deny --reason TEXT".into(), "Deny, tell the model why, and let it go on"),
        (question.takes_answers, answers.collect::<Vec<_>>().join(" "), "Fill it in; repeat one for more values"),
        (question.takes_text, "--text ANSWER".into(), in_words),
    ];
    ways.extend(others.into_iter().filter(|(is_taken, ..)| *is_taken).map(|(_, flag, effect)| (flag, effect.into())));
    ways
}

/// Fit to be pasted into a shell.
fn word(text: &str) -> String {
    shlex::try_quote(text).map(Into::into).unwrap_or_default()
}
