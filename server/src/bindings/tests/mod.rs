mod checks;
mod hooks;
mod mirrors;
mod rig;
