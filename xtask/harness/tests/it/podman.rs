use harness::{Podman, isolated, tools};

#[test]
fn a_made_image_runs_with_glibc_only_if_a_program_needs_it() {
    isolated(|| {
        let Some(podman) = Podman::new() else { return };
        let run = |image: &str, script| {
            podman.run(&["run", "--rm", "--network=none", image, "sh", "-c", script])
        };
        assert_eq!(run(&podman.busybox_image(), "find / -xdev -name 'libc.so*' | wc -l"), "0\n");

        let bash = tools::on_system("bash").next().expect("the host has bash");
        assert_eq!(run(&podman.image("bash", &[bash]), "bash -c 'echo $((6 * 7))'"), "42\n");
        assert_eq!(podman.containers(), [""; 0]);
    });
}
