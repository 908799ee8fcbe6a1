//! Seccomp programs, written as lists of rules. The first rule that matches a call answers it.

use std::ffi::{c_long, c_ulong};
use std::mem::offset_of;

use agentcore_procs::linux::checked;
use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W,
    SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_USER_NOTIF,
    seccomp_data, sock_filter,
};

/// The kernel's name for our architecture.
pub(super) const ARCHITECTURE: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xc000_003e)
} else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
    Some(0xc000_00b7)
} else {
    None
};
/// The x32 interface has the same calls under numbers from here on.
const X32: u32 = 0x4000_0000;

/// A test of an argument's low half, which is all that the kernel reads of those that are tested.
#[derive(Clone, Copy)]
pub(crate) enum When<'a> {
    HasAnyBit(u32),
    IsOneOf(&'a [u32]),
    IsNoneOf(&'a [u32]),
    /// Its bits under the mask, which comes first, have this value.
    HasField(u32, u32),
}

#[derive(Clone, Copy)]
pub(crate) enum Answer {
    Allow,
    /// The call is not made, and fails with this error. With 0 it seems to succeed.
    Fail(i32),
    /// The caller waits for whoever holds the program's listener.
    Ask,
}

pub(crate) struct Program(Vec<sock_filter>);

impl Program {
    /// Starts a program under which only our own architecture's calls work.
    pub(crate) fn new() -> Self {
        Self(vec![
            load(offset_of!(seccomp_data, arch)),
            jump(BPF_JEQ, ARCHITECTURE.unwrap_or(0), 1, 0),
            statement(BPF_RET, SECCOMP_RET_KILL_PROCESS),
            load(offset_of!(seccomp_data, nr)),
            jump(BPF_JGE, X32, 0, 1),
            Answer::Fail(libc::ENOSYS).into(),
        ])
    }

    /// Answers these calls whatever their arguments.
    pub(crate) fn always(&mut self, calls: &[c_long], answer: Answer) {
        self.0.extend(any_of(calls.iter().map(|call| *call as u32).collect(), 0, 1));
        self.0.push(answer.into());
    }

    /// Answers `call` if each test holds of the argument at its position.
    pub(crate) fn when(&mut self, call: c_long, tests: &[(usize, When<'_>)], answer: Answer) {
        // Built from the end, so that each test knows how far off the last step is. That one
        // brings the call's number back for the next rule.
        let mut body = vec![answer.into(), load(offset_of!(seccomp_data, nr))];
        for &(position, test) in tests.iter().rev() {
            let miss = body.len() - 1;
            let steps = match test {
                When::HasAnyBit(bits) => vec![jump(BPF_JSET, bits, 0, miss)],
                When::IsOneOf(values) => any_of(values.to_vec(), 0, miss),
                When::IsNoneOf(values) => any_of(values.to_vec(), miss, 0),
                When::HasField(mask, value) => {
                    vec![statement(BPF_ALU | BPF_AND, mask), jump(BPF_JEQ, value, 0, miss)]
                }
            };
            let argument = load(offset_of!(seccomp_data, args) + 8 * position);
            body.splice(..0, [argument].into_iter().chain(steps));
        }
        self.0.push(jump(BPF_JEQ, call as u32, 0, body.len()));
        self.0.extend(body);
    }

    /// Allows all that no rule has answered.
    pub(crate) fn finish(mut self) -> Vec<sock_filter> {
        self.0.push(Answer::Allow.into());
        self.0
    }
}

/// Applies a finished program to this thread, and gives what the kernel returned. It does not allocate.
pub(crate) fn install(program: &[sock_filter], flags: c_ulong) -> rustix::io::Result<c_long> {
    let program =
        libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    // SAFETY: the kernel only reads the program, which is as long as it says.
    checked(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
    })
}

impl From<Answer> for sock_filter {
    fn from(answer: Answer) -> Self {
        let action = match answer {
            Answer::Allow => SECCOMP_RET_ALLOW,
            Answer::Fail(errno) => SECCOMP_RET_ERRNO | errno as u32,
            Answer::Ask => SECCOMP_RET_USER_NOTIF,
        };
        statement(BPF_RET, action)
    }
}

/// Comparisons after which `if_so` steps are skipped if any holds, and `if_not` otherwise.
fn any_of(values: Vec<u32>, if_so: usize, if_not: usize) -> Vec<sock_filter> {
    let step =
        |(value, later)| jump(BPF_JEQ, value, later + if_so, if later == 0 { if_not } else { 0 });
    values.iter().copied().zip((0..values.len()).rev()).map(step).collect()
}

fn load(offset: usize) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset as u32)
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

/// Skips `if_so` steps if the test holds, and `if_not` otherwise.
fn jump(test: u32, k: u32, if_so: usize, if_not: usize) -> sock_filter {
    let distance = |steps| u8::try_from(steps).expect("no rule is 256 steps long");
    sock_filter { jt: distance(if_so), jf: distance(if_not), ..statement(BPF_JMP | test, k) }
}
