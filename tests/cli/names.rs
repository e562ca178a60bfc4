use crate::{
    pty::Pty,
    user::{User, eventually, run, text},
};

fn launch(user: &User, name: &str) -> serde_json::Value {
    user.json(&["get-or-create", "echo", "--name", name])["binding"].take()
}

#[test]
fn a_name_an_id_and_its_start_point_at_the_same_agent() {
    let user = User::new();
    let (ada, _) = (launch(&user, "ada"), launch(&user, "bob"));
    let (terminal, session) = (text(&ada["terminalId"]), text(&ada["agentSessionId"]));
    for word in ["ada", &terminal, &terminal[..12], &terminal[4..12], &session[..8]] {
        assert_eq!(user.json(&["ask", word, "hello"])["terminalId"], *terminal, "{word}");
        assert_eq!(user.json(&["explain", word])["binding"]["name"], "ada");
    }
    user.run(&["ask", "ada", "hi", "--model", "big"]).fails(0, "`--model` had no effect");
    user.run(&["ask", "nobody", "hi"]).fails(1, "is not a known agent");
    user.run(&["ask", "ada", "echo:ask"]).fails(3, "");
    assert!(
        user.run(&["questions", "ada"]).ok().contains("May I go on?")
            && user.run(&["questions", "bob"]).ok().is_empty()
    );
    user.run(&["respond", "ada", "--approve"]).ok();

    user.run(&["kill", "ada"]).ok();
    let listed = user.run(&["list"]).ok();
    assert!(listed.contains("bob") && !listed.contains("ada "), "{listed}");
    for word in ["ada", &terminal[..12]] {
        assert!(user.run(&["log", word]).ok().contains("hello"));
    }
}

#[test]
fn a_start_that_fits_two_is_refused() {
    let user = User::new();
    for session in ["same-1", "same-2"] {
        user.run(&["get-or-create", "echo", "--resume", session]).ok();
    }
    user.run(&["kill", "same"]).fails(1, "fits the terminals");
    assert_eq!(user.json(&["status"])["counts"]["bindings"], 2);
}

#[test]
fn a_bare_attach_offers_a_list() {
    let user = User::new();
    launch(&user, "ada");
    launch(&user, "bob");
    user.run(&["ask", "bob", "echo:ask Who is first?"]).fails(3, "");
    let mut terminal = Pty::start(user.command(&["attach"]));
    terminal.wait_for("which number?");
    assert!(terminal.output().contains("1  bob") && terminal.output().contains("2  ada"), "{}", terminal.output());
    terminal.press("7\r1\r");
    terminal.wait_for("Press y to approve");
    terminal.press("\x1d");
    assert_eq!(terminal.exit_code(), Some(0));
}

#[test]
fn bg_wakes_the_agent_that_ran_it() {
    let (user, terminal) = User::with_echo();
    user.run(&["bg", "--wake", "--", "true"]).fails(1, "runs under none");
    run(user.command(&["bg", "--wake", "--", "true"]).env("AGENTHOST_TERMINAL_ID", &terminal)).ok();
    eventually("it is told", || user.run(&["screen", "echo"]).stdout.contains("Your background job"));
}
