//! A turn's tokens and cost, from counts that mean something else for each agent.

use agent_client_protocol_schema::v1::{Cost, Usage};
use agenthost_server::bridge::{Quirks, Tokens, UsageMeaning};
use serde::Deserialize;
use serde_json::Value;

/// No real count comes near it, and sums of such never overflow.
const MAX_COUNT: u64 = 1 << 40;

pub struct Meter {
    /// The agent's running totals, as of the last turn's end. `None` while they are not known.
    tokens_before: Option<Tokens>,
    cost_before: Option<f64>,
    cost_now: Option<f64>,
    of_turn: Option<Tokens>,
    /// A part of the turn's tokens is not known, so none are told.
    has_gap: bool,
}

impl Meter {
    pub fn new(quirks: &Quirks, was_resumed: bool) -> Self {
        let goes_on = was_resumed && quirks.usage == UsageMeaning::Conversation;
        let (tokens_before, cost_before) = ((!goes_on).then(Tokens::default), (!was_resumed).then_some(0.0));
        Self { tokens_before, cost_before, cost_now: None, of_turn: None, has_gap: false }
    }

    pub fn begin_turn(&mut self) {
        self.cost_before = self.cost_now.take().or(self.cost_before);
        (self.of_turn, self.has_gap) = (None, false);
    }

    pub fn hear_cost(&mut self, cost: &Cost) {
        self.cost_now = Some(cost.amount).filter(|_| cost.currency == "USD");
    }

    pub fn hear_update(&mut self, quirks: &Quirks, update: &Value) {
        self.has_gap |= quirks.is_uncounted_update(update);
        if let Some(tokens) = quirks.usage_in_update.as_ref().and_then(|pointer| read(update.pointer(pointer)?, quirks))
        {
            self.add(tokens);
        }
    }

    pub fn hear_result(&mut self, quirks: &Quirks, result: &Value) {
        let told = result.pointer(&quirks.usage_in_result).and_then(|json| read(json, quirks));
        let tokens = match (quirks.usage, told) {
            (UsageMeaning::Unknown, _) => return,
            (UsageMeaning::Turn, _) | (_, None) => told,
            (_, Some(now)) => self.tokens_before.replace(now).and_then(|before| combine(now, before, u64::checked_sub)),
        };
        match tokens {
            Some(tokens) => self.add(tokens),
            // A later total makes up for one that is left out.
            None => self.has_gap |= told.is_some() || quirks.usage == UsageMeaning::Turn,
        }
    }

    fn add(&mut self, tokens: Tokens) {
        self.of_turn = combine(self.of_turn.unwrap_or_default(), tokens, u64::checked_add);
    }

    pub fn of_turn(&self) -> Option<(Tokens, Option<f64>)> {
        let cost = self.cost_now.zip(self.cost_before).map(|(now, before)| now - before);
        // An agent that knows no price says that the cost is zero.
        self.of_turn
            .filter(|it| !self.has_gap && *it != Tokens::default())
            .map(|it| (it, cost.filter(|cost| *cost > 0.0)))
    }
}

fn combine(a: Tokens, b: Tokens, with: fn(u64, u64) -> Option<u64>) -> Option<Tokens> {
    Some(Tokens {
        input: with(a.input, b.input)?,
        output: with(a.output, b.output)?,
        cache_read: with(a.cache_read, b.cache_read)?,
        cache_write: with(a.cache_write, b.cache_write)?,
    })
}

/// The total shows whether the input includes the cache, and the output the reasoning.
fn read(json: &Value, quirks: &Quirks) -> Option<Tokens> {
    let usage = Usage::deserialize(json).ok()?;
    let [thought, cache_read, cache_write] =
        [usage.thought_tokens, usage.cached_read_tokens, usage.cached_write_tokens].map(Option::unwrap_or_default);
    let (input, output) = (usage.input_tokens, usage.output_tokens);
    if [input, output, thought, cache_read, cache_write].iter().any(|count| *count > MAX_COUNT) {
        return None;
    }
    let (cache, rest) = (cache_read + cache_write, usage.total_tokens.saturating_sub(input + output));
    let has_cache = rest != cache && rest != cache + thought && (rest == 0 || rest == thought);
    let lacks_thought = quirks.counts_reasoning_apart || rest == cache + thought || has_cache && rest == thought;
    let input = if has_cache { input.saturating_sub(cache) } else { input };
    Some(Tokens { input, output: if lacks_thought { output + thought } else { output }, cache_read, cache_write })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_same_request_counts_the_same_however_an_agent_sums_it() {
        for (input, output) in [(100, 20), (100, 15), (140, 20), (140, 15)] {
            let usage = json!({"totalTokens": 160, "inputTokens": input, "outputTokens": output, "thoughtTokens": 5,
                "cachedReadTokens": 30, "cachedWriteTokens": 10});
            assert_eq!(
                read(&usage, &Quirks::default()),
                Some(Tokens { input: 100, output: 20, cache_read: 30, cache_write: 10 }),
                "{usage}"
            );
        }
    }
}
