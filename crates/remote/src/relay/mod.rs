//! Carries connections to another machine's sockets over one pipe: ssh's, or Nomad's `alloc exec`.
//!
//! The remote end, [`serve`], writes a greeting and then speaks yamux. Each stream starts with one
//! line for its [`StreamTarget`] and one for the reply. After that the relay only copies bytes.

mod local_end;
mod mux;
mod protocol;
mod remote_end;

pub use self::local_end::RelayConnection;
pub use self::protocol::{StreamTarget, splice};
pub use self::remote_end::serve;

#[cfg(test)]
mod tests {
    use inspan_core::UserError;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::UnixStream;

    use super::*;

    #[tokio::test]
    async fn streams_arrive_intact_do_not_block_each_other_and_close_with_the_link() {
        let (local, mut remote) = tokio::io::duplex(4 << 10);
        remote.write_all(b"Welcome to this machine\n").await.unwrap();
        let error = UserError::failure("no", "none");
        let relay = tokio::spawn(serve(remote, None, move |_| {
            std::future::ready(Err::<UnixStream, _>(error.clone()))
        }));
        let link = RelayConnection::open(local, drop).await.unwrap();
        assert_eq!(link.dial(&StreamTarget::WorkerAgent).await.unwrap().unwrap_err().message, "no");

        // A stream that nobody reads does not block the others.
        let mut stuck = link.dial(&StreamTarget::Echo).await.unwrap().unwrap();
        tokio::spawn(async move { stuck.write_all(&vec![0; 8 << 20]).await });
        let sent: Vec<u8> = (0..3_000_000_u32).map(|n| (n % 251) as u8).collect();
        let mut echo = link.dial(&StreamTarget::Echo).await.unwrap().unwrap();
        let (mut reader, mut writer) = echo.split();
        let mut received = Vec::new();
        let write = async { writer.write_all(&sent).await.and(writer.shutdown().await) };
        tokio::try_join!(write, reader.read_to_end(&mut received)).unwrap();
        assert!(received == sent);

        let mut open = link.dial(&StreamTarget::Echo).await.unwrap().unwrap();
        relay.abort();
        link.broken().await;
        assert_eq!(open.read(&mut [0]).await.unwrap(), 0);
    }
}
