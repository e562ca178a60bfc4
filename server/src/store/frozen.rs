//! Ties a live type to the frozen one that is stored in its place.
//!
//! The conversions name every field and variant of both. So a change to a live type stops the build here, where
//! somebody must decide what it means for the format, and never changes a file by accident.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use agenthost_core::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub trait Stored: Sized {
    type Frozen: Serialize + DeserializeOwned;
    fn freeze(&self) -> Self::Frozen;
    /// Fails on a value that no host would have written, such as a malformed id.
    fn thaw(frozen: Self::Frozen) -> Result<Self>;
}

/// `[generics] Live => Frozen, |live| frozen, |frozen| live;`
macro_rules! stored {
    ($([$($generic:tt)*] $live:ty => $frozen:ty, |$from:ident| $freeze:expr, |$to:ident| $thaw:expr;)*) => {$(
        impl<$($generic)*> Stored for $live {
            type Frozen = $frozen;
            fn freeze(&self) -> $frozen { let $from = self; $freeze }
            fn thaw($to: $frozen) -> Result<Self> { Ok($thaw) }
        }
    )*};
    (as they are: $($plain:ty),*) => { stored! { $([] $plain => $plain, |live| live.to_owned(), |frozen| frozen;)* } };
    (as text: $($id:ty),*) => { stored! { $([] $id => String, |id| id.to_string(), |text| Self::new(&text)?;)* } };
}

stored!(as they are: (), bool, u16, u32, u64, i32, String, Duration, SystemTime);
stored!(as text: AgentId, AgentName, BackgroundId, ConversationId, DefinitionId, RequestId, ReuseKey);
stored!(as text: SessionKey, TerminalId, TurnId, UiSessionId, WorkspaceId);
stored! {
    [] TokenHash => String, |hash| hash.0.clone(), |text| Self(text);
    [] Arc<str> => String, |text| text.to_string(), |text| text.into();
    [] HashSet<String> => Vec<String>, |set| set.iter().cloned().collect(), |list| list.into_iter().collect();
    [T: Stored] Arc<T> => T::Frozen, |live| T::freeze(live), |frozen| T::thaw(frozen)?.into();
    [T: Stored] Option<T> => Option<T::Frozen>, |it| it.as_ref().map(T::freeze), |it| it.map(T::thaw).transpose()?;
    [T: Stored] Vec<T> => Vec<T::Frozen>,
        |list| list.iter().map(T::freeze).collect(), |list| list.into_iter().map(T::thaw).collect::<Result<_>>()?;
    [A: Stored, B: Stored] (A, B) => (A::Frozen, B::Frozen),
        |pair| (pair.0.freeze(), pair.1.freeze()), |pair| (A::thaw(pair.0)?, B::thaw(pair.1)?);
}

/// Declares frozen types, each after the live one that it stands for. `live as stored` gives a field another name.
macro_rules! frozen {
    ($(struct $name:ident = $live:path { $($(#[$meta:meta])* $field:ident $(as $stored:literal)?: $type:ty),* $(,)? })*) => {$(
        #[derive(Serialize, Deserialize)]
        pub struct $name { $($(#[$meta])* $(#[serde(rename = $stored)])? $field: $type),* }
        stored! { [] $live => $name,
            |live| $name { $($field: live.$field.freeze()),* }, |it| Self { $($field: Stored::thaw(it.$field)?),* }; }
    )*};
    ($(enum $name:ident = $live:path { $($variant:ident $({ $($field:ident $(as $stored:literal)?: $type:ty),* })?),* $(,)? })*) => {$(
        #[derive(Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum $name { $($variant $({ $($(#[serde(rename = $stored)])? $field: $type),* })?),* }
        stored! { [] $live => $name,
            |live| match live { $(Self::$variant $({ $($field),* })? => $name::$variant $({ $($field: $field.freeze()),* })?),* },
            |it| match it { $($name::$variant $({ $($field),* })? => Self::$variant $({ $($field: Stored::thaw($field)?),* })?),* }; }
    )*};
}

pub(super) use {frozen, stored};
