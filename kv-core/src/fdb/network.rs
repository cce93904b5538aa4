//! The client library's network thread, which can start once per process and must stop before exit.
#![expect(unsafe_code, reason = "the client library is C")]

use std::ffi::c_int;
use std::sync::{Barrier, LazyLock, Mutex};
use std::thread::{self, JoinHandle};

use foundationdb::api::FdbApiBuilder;
use foundationdb::{Database, FdbResult};

/// The thread that stops the network once the exit handler meets it at [`EXIT`].
///
/// The handler cannot do that itself: stopping uses thread-local data of the client library, which
/// the exiting thread has destroyed by then. For the same reason these are not `parking_lot`'s.
static SHUTDOWN_THREAD: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);
static EXIT: Barrier = Barrier::new(2);

// SAFETY: this is the C standard's signature, and any `extern "C" fn()` is a valid argument.
unsafe extern "C" {
    safe fn atexit(callback: extern "C" fn()) -> c_int;
}

/// Opens a database, and starts the network unless it is running. Call it on a blocking thread.
pub(super) fn open(cluster_file: &str) -> FdbResult<Database> {
    static STARTED: LazyLock<FdbResult<()>> = LazyLock::new(start);
    (*STARTED)?;
    let database = Database::from_path(cluster_file)?;
    // Two responses take the network thread through its whole loop, which creates what stopping
    // needs.
    let ping = || crate::runtime::block_on(database.perform_no_op());
    let result = ping().and(ping());
    register_exit_handler();
    result.map(|()| database)
}

fn start() -> FdbResult<()> {
    let builder = FdbApiBuilder::default().build()?;
    // SAFETY: the guard has to be dropped before the process exits. The exit handler sees to that,
    // on a return from `main` as well as on `process::exit`.
    let network = unsafe { builder.boot() }?;
    let shutdown_thread = thread::spawn(move || {
        EXIT.wait();
        drop(network);
    });
    *SHUTDOWN_THREAD.lock().expect("nothing panics with this lock") = Some(shutdown_thread);
    register_exit_handler();
    Ok(())
}

/// Makes stopping the network the first thing to happen at exit.
///
/// Exit handlers run newest first, and each static that the client library creates on first use
/// adds one that destroys it. So this is called again as a connection starts up, and when it ends.
pub(crate) fn register_exit_handler() {
    extern "C" fn stop() {
        if let Some(shutdown_thread) =
            SHUTDOWN_THREAD.lock().ok().and_then(|mut shutdown_thread| shutdown_thread.take())
        {
            EXIT.wait();
            // A panic there has been printed, and must not change the exit status.
            let _ = shutdown_thread.join();
        }
    }
    // If another handler cannot be registered, the earlier ones remain.
    atexit(stop);
}
