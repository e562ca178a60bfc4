//! A command in a terminal of its own, as a person would run it.

use std::{
    fs::File,
    io::{Read, Write},
    process::{Child, Command},
    sync::{Arc, Mutex},
    thread,
};

use rustix::{
    fs::{Mode, OFlags},
    io::{FdFlags, fcntl_setfd},
    process::Signal,
    pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt},
    termios::{Winsize, tcgetattr, tcsetwinsize},
};

use crate::user::{eventually, exit_of, signal};

pub struct Pty {
    pub child: Child,
    master: File,
    slave: File,
    original_settings: String,
    output: Arc<Mutex<Vec<u8>>>,
}

impl Pty {
    /// 100 columns by 30 rows.
    pub fn start(mut command: Command) -> Self {
        let master = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        fcntl_setfd(&master, FdFlags::CLOEXEC)
            .and_then(|()| grantpt(&master))
            .and_then(|()| unlockpt(&master))
            .unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = File::from(rustix::fs::open(ptsname(&master, []).unwrap(), flags, Mode::empty()).unwrap());
        set_size(&slave, 100, 30);
        let original_settings = settings(&slave);
        let end = || slave.try_clone().unwrap();
        let child = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();

        let output = Arc::<Mutex<Vec<u8>>>::default();
        let (mut reader, sink) = (master.try_clone().unwrap(), output.clone());
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                sink.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { child, master, slave, original_settings, output }
    }

    pub fn press(&self, keys: &str) {
        (&self.master).write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&self, cols: u16, rows: u16) {
        set_size(&self.slave, cols, rows);
        signal(&self.child, Signal::WINCH);
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        eventually(&format!("the terminal shows {text:?}"), || self.output().contains(text));
    }

    pub fn has_its_original_settings(&self) -> bool {
        settings(&self.slave) == self.original_settings
    }

    /// Returns once all that the command printed has been read.
    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        let code = exit_of(&mut self.child).code();
        self.slave.write_all(b"<end>").unwrap();
        self.wait_for("<end>");
        code
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn settings(terminal: &File) -> String {
    format!("{:?}", tcgetattr(terminal).unwrap())
}

fn set_size(terminal: &File, ws_col: u16, ws_row: u16) {
    tcsetwinsize(terminal, Winsize { ws_col, ws_row, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
}
