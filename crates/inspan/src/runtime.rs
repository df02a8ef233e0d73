//! Running an async command.

use inspan_sys::IoContext;

use crate::exit::ExitResult;

pub(crate) fn block_on(command: impl Future<Output = ExitResult>) -> ExitResult {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.at("start", "inspan")?;
    let outcome = runtime.block_on(command);
    // Do not wait for a thread that is blocked reading standard input.
    runtime.shutdown_background();
    outcome
}
