//! A second socket in front of the user's host, whose connections a test can break.

use std::{
    io::{Read, Write},
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    sync::{Arc, Mutex},
    thread,
};

use crate::user::User;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mode {
    #[default]
    Open,
    /// Connections are closed at once.
    Cut,
    /// Requests reach the host, and its answers are lost.
    Deaf,
}

pub struct Proxy {
    pub socket: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    mode: Mode,
    clients: Vec<UnixStream>,
    /// Goes deaf when a request holds this text.
    tripwire: Option<&'static str>,
}

impl Proxy {
    pub fn new(user: &User) -> Self {
        let proxy = Self { socket: format!("{}/proxy.sock", user.home()), state: Arc::default() };
        let (listener, state, host) = (UnixListener::bind(&proxy.socket).unwrap(), proxy.state.clone(), user.socket());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut locked = state.lock().unwrap();
                if let (Mode::Open | Mode::Deaf, Ok(host)) = (locked.mode, UnixStream::connect(&host)) {
                    locked.clients.push(client.try_clone().unwrap());
                    pump(&client, &host, state.clone(), State::passes_request);
                    pump(&host, &client, state.clone(), |state, _| state.mode == Mode::Open);
                }
            }
        });
        proxy
    }

    /// All but going deaf closes the connections so far.
    pub fn set(&self, mode: Mode) {
        let mut state = self.state.lock().unwrap();
        state.mode = mode;
        if mode != Mode::Deaf {
            state.clients.drain(..).for_each(|client| drop(client.shutdown(Shutdown::Both)));
        }
    }

    pub fn go_deaf_at(&self, text: &'static str) {
        self.state.lock().unwrap().tripwire = Some(text);
    }
}

impl State {
    fn passes_request(&mut self, data: &[u8]) -> bool {
        if self.tripwire.take_if(|text| String::from_utf8_lossy(data).contains(*text)).is_some() {
            self.mode = Mode::Deaf;
        }
        true
    }
}

fn pump(from: &UnixStream, to: &UnixStream, state: Arc<Mutex<State>>, passes: fn(&mut State, &[u8]) -> bool) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    thread::spawn(move || {
        let mut buffer = [0; 16 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let passes = passes(&mut state.lock().unwrap(), &buffer[..length]);
            if passes && to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Both)
    });
}
