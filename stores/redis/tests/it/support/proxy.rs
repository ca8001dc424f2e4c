use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::Node;

/// Stands before a test's own server, and loses replies on demand.
pub(crate) struct Proxy {
    pub(crate) url: String,
    trigger: Trigger,
}

type Trigger = Arc<Mutex<Option<&'static str>>>;

impl Proxy {
    pub(crate) async fn before(server: &Node) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("redis://:{}@{}", server.password(), listener.local_addr().unwrap());
        let (upstream, trigger) = (format!("127.0.0.1:{}", server.port()), Trigger::default());
        let proxy = Self { url, trigger: trigger.clone() };
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let server = TcpStream::connect(&upstream).await.unwrap();
                tokio::spawn(relay(client, server, trigger.clone()));
            }
        });
        proxy
    }

    /// The next command that holds `word` reaches the server, and its connection is never heard
    /// from again.
    pub(crate) fn go_silent_after(&self, word: &'static str) {
        *self.trigger.lock().unwrap() = Some(word);
    }

    pub(crate) fn went_silent(&self) -> bool {
        self.trigger.lock().unwrap().is_none()
    }
}

async fn relay(
    mut client: TcpStream,
    mut server: TcpStream,
    trigger: Trigger,
) -> std::io::Result<()> {
    let (mut commands, mut replies, mut silent) = ([0; 4096], [0; 4096], false);
    loop {
        tokio::select! {
            Ok(size @ 1..) = client.read(&mut commands) => {
                let text = String::from_utf8_lossy(&commands[..size]);
                silent |= trigger.lock().unwrap().take_if(|word| text.contains(*word)).is_some();
                server.write_all(&commands[..size]).await?;
            }
            Ok(size @ 1..) = server.read(&mut replies), if !silent => {
                client.write_all(&replies[..size]).await?;
            }
            else => return Ok(()),
        }
    }
}
