//! A client's copy of the host's bindings.

use std::collections::BTreeMap;

use crate::v1::{Binding, watch_all_workspaces_response::Change};

type Workspaces = BTreeMap<String, Vec<Binding>>;

/// The bindings as a watch last reported them. It is always a whole picture, though it may be an old one.
#[derive(Debug, Clone, Default)]
pub struct Mirror {
    workspaces: Workspaces,
    /// The next picture, between `reset` and `synced`.
    incoming: Option<Workspaces>,
}

impl Mirror {
    /// A workspace's bindings, oldest first.
    pub fn workspace(&self, workspace_id: &str) -> &[Binding] {
        self.workspaces.get(workspace_id).map_or(&[], Vec::as_slice)
    }

    /// Every binding, by workspace and then oldest first.
    pub fn bindings(&self) -> impl Iterator<Item = &Binding> {
        self.workspaces.values().flatten()
    }

    pub fn len(&self) -> usize {
        self.workspaces.values().map(Vec::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.workspaces.is_empty()
    }

    pub(crate) fn is_reloading(&self) -> bool {
        self.incoming.is_some()
    }

    pub(crate) fn apply(&mut self, change: &Change) {
        match change {
            Change::Reset(_) => self.incoming = Some(Workspaces::new()),
            Change::Synced(_) => {
                if let Some(incoming) = self.incoming.take() {
                    self.workspaces = incoming;
                }
            }
            Change::Snapshot(snapshot) => self.edit(&snapshot.workspace_id, |all| all.clone_from(&snapshot.bindings)),
            Change::Upserted(binding) => self.edit(&binding.workspace_id, |all| upsert(all, binding)),
            Change::Removed(removed) => {
                if let Some(gone) = &removed.binding {
                    self.edit(&gone.workspace_id, |all| all.retain(|binding| binding.terminal_id != gone.terminal_id));
                }
            }
            Change::Heartbeat(_) => {}
        }
    }

    fn edit(&mut self, workspace_id: &str, edit: impl FnOnce(&mut Vec<Binding>)) {
        let workspaces = self.incoming.as_mut().unwrap_or(&mut self.workspaces);
        let bindings = workspaces.entry(workspace_id.to_owned()).or_default();
        edit(bindings);
        if bindings.is_empty() {
            workspaces.remove(workspace_id);
        }
    }
}

/// A binding that starts anew becomes the youngest.
fn upsert(bindings: &mut Vec<Binding>, new: &Binding) {
    match bindings.iter().position(|old| old.terminal_id == new.terminal_id) {
        Some(at) if bindings[at].started_at == new.started_at => bindings[at].clone_from(new),
        Some(at) => {
            bindings.remove(at);
            bindings.push(new.clone());
        }
        None => bindings.push(new.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1::{Removed, Reset, Snapshot, Synced};

    fn binding(workspace: &str, terminal: &str) -> Binding {
        Binding { workspace_id: workspace.into(), terminal_id: terminal.into(), ..Default::default() }
    }

    fn terminals(mirror: &Mirror) -> Vec<&str> {
        mirror.bindings().map(|binding| binding.terminal_id.as_str()).collect()
    }

    #[test]
    fn the_old_picture_stands_until_the_new_one_is_whole() {
        let mut mirror = Mirror::default();
        mirror.apply(&Change::Upserted(binding("old", "a")));
        mirror.apply(&Change::Reset(Reset {}));
        mirror.apply(&Change::Snapshot(Snapshot { workspace_id: "new".into(), bindings: vec![binding("new", "b")] }));
        assert_eq!(terminals(&mirror), ["a"]);
        mirror.apply(&Change::Synced(Synced {}));
        assert_eq!(terminals(&mirror), ["b"]);
    }

    #[test]
    fn bindings_stay_oldest_first_and_an_emptied_workspace_is_forgotten() {
        let mut mirror = Mirror::default();
        for terminal in ["a", "b", "a"] {
            mirror.apply(&Change::Upserted(binding("w", terminal)));
        }
        assert_eq!(terminals(&mirror), ["a", "b"]);
        mirror.apply(&Change::Upserted(Binding { started_at: Some(Default::default()), ..binding("w", "a") }));
        assert_eq!(terminals(&mirror), ["b", "a"]);
        for terminal in ["a", "b"] {
            mirror.apply(&Change::Removed(Removed { binding: Some(binding("w", terminal)), reason: 0 }));
        }
        assert!(mirror.is_empty());
    }
}
