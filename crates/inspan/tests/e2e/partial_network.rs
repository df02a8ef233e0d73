//! What commands can reach where namespaces are forbidden, with a second machine made of one.

use inspan_testkit::TestHome;

use crate::test_home;

/// Serves the decoys of one machine while its further arguments run. Then it appends the name of each
/// that was reached to `reached`.
const DECOYS: &str = r#"
import os, select, socket, subprocess, sys
from socket import AF_INET, AF_UNIX, SOCK_DGRAM, SOCK_STREAM
root, machine, names = os.environ["ROOT"], sys.argv[1], {}
def serve(name, family, kind, address):
    server = socket.socket(family, kind)
    server.bind(address)
    if kind == SOCK_STREAM:
        server.listen()
    names[server] = name
serve(machine + "-udp", AF_INET, SOCK_DGRAM, ("", 40001))
if machine == "other":
    serve("other-tcp", AF_INET, SOCK_STREAM, ("", 40000))
else:
    serve("local-tcp", AF_INET, SOCK_STREAM, ("127.0.0.1", 40002))
    serve("socket", AF_UNIX, SOCK_STREAM, root + "/service.sock")
    serve("abstract", AF_UNIX, SOCK_STREAM, "\0service")
subprocess.check_call(sys.argv[2:])
with open(root + "/reached", "a") as reached:
    for server in select.select(names, [], [], 0)[0]:
        print(names[server], file=reached)
"#;

/// Tries each decoy, and fails unless its own servers can be reached.
const PROBE: &str = r#"
import contextlib, os, socket, struct, tempfile
from socket import AF_INET, AF_UNIX, SOCK_DGRAM
def connect(family, address, device=None):
    client = socket.socket(family)
    client.settimeout(5)
    if device is not None:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device)
    client.connect(address)
def send(host, *options):
    socket.socket(AF_INET, SOCK_DGRAM).sendmsg([b"x"], options, 0, (host, 40001))
os.chdir(tempfile.mkdtemp())
os.symlink(os.environ["ROOT"] + "/service.sock", "link")
through_veth = struct.pack("iII", socket.if_nametoindex("near"), 0, 0)
for attempt in [
    lambda: connect(AF_INET, ("10.9.0.2", 40000)),
    lambda: connect(AF_INET, ("10.9.0.2", 40000), b""),
    lambda: connect(AF_INET, ("127.0.0.1", 40002)),
    lambda: (socket.create_server(("127.0.0.2", 40002)), connect(AF_INET, ("127.0.0.1", 40002))),
    lambda: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, ("127.0.0.1", 40002)),
    lambda: send("10.9.0.2"),
    lambda: send("10.9.0.2", (socket.IPPROTO_IP, 8, through_veth)),
    lambda: send("127.0.0.1"),
    lambda: connect(AF_UNIX, "link"),
    lambda: connect(AF_UNIX, "\0service"),
]:
    with contextlib.suppress(OSError):
        attempt()
for family, address in [(AF_INET, ("", 0)), (AF_INET, ("", 8080)), (AF_INET, ("", 8080)), (AF_UNIX, "own.sock"), (AF_UNIX, "\0own")]:
    with socket.create_server(address, family=family) as server:
        connect(family, server.getsockname())
        assert server.accept()[0].recv(1) == b""
"#;

/// Runs in the other machine's network, which the one with the daemon is then joined to.
const MACHINES: &str = r#"
export OTHER=$$
ip link set lo up
unshare --net sh -ec '
    ip link set lo up
    ip link add near type veth peer name far netns $OTHER
    ip address add 10.9.0.1/24 dev near; ip link set near up
    nsenter -t $OTHER -n sh -ec "ip address add 10.9.0.2/24 dev far; ip link set far up"
    python3 ../decoys.py local sh -ec "
        inspan run --auto-land --check \"python3 probe.py\" \"touch c\"
        inspan daemon stop"'
"#;

/// The decoys that a task's check reaches with this config.
fn reached(s: &TestHome, config: &str) -> String {
    s.configure(config);
    s.link_toolchains();
    for tool in ["ip", "nsenter", "unshare"] {
        s.link_tool(tool);
    }
    s.write("faults/no-namespaces", "");
    s.write("decoys.py", DECOYS);
    s.write("machines.sh", MACHINES);
    s.write("repo/probe.py", PROBE);
    s.write("reached", "");
    s.sh("git add probe.py; git commit -qm probe");
    s.sh("unshare --net python3 ../decoys.py other sh -e ../machines.sh");
    s.sh("sort ../reached").replace('\n', " ")
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_command_reaches_no_other_machine_no_udp_and_no_socket_of_the_users() {
    let s = test_home();
    assert_eq!(reached(&s, "# The sandbox is unset."), "");
    assert_eq!(s.show(1)["sandbox"], "partial");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn the_same_holds_on_an_old_kernel_in_a_container() {
    let s = test_home();
    s.write("faults/old-landlock", "");
    s.write("faults/no-pidfd-getfd", "");
    assert_eq!(reached(&s, "# The sandbox is unset."), "");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn with_no_sandbox_every_decoy_is_reached() {
    assert_eq!(
        reached(&test_home(), "sandbox = false"),
        "abstract local-tcp local-udp other-tcp other-udp socket"
    );
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn the_user_can_open_udp_and_a_port_of_another_machine() {
    let s = test_home();
    assert_eq!(reached(&s, "sandbox_hosts = ['10.9.0.2:40000']"), "local-udp other-tcp other-udp");
}
