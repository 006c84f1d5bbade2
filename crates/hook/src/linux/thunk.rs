//! The code that table entries are pointed at.
//!
//! A thunk saves the argument registers, calls [`dispatch`], restores them and *jumps* to the real function. That
//! function therefore sees its true caller, which `dlopen`, `dlsym(RTLD_NEXT)` and interposers depend on; variadic
//! arguments survive; and a cancelled thread unwinds through no frame of ours. No redirected function takes floats.

use std::arch::naked_asm;
use std::sync::OnceLock;

use super::calls::{Arguments, Call};

#[derive(Clone, Copy, PartialEq, Eq)]
struct Route {
    call: Call,
    target: usize,
}

macro_rules! thunks {
    ($($row:literal)*) => {
        [$(
            thunk::<$row, 0>, thunk::<$row, 1>, thunk::<$row, 2>, thunk::<$row, 3>,
            thunk::<$row, 4>, thunk::<$row, 5>, thunk::<$row, 6>, thunk::<$row, 7>,
        )*]
    };
}

/// Enough for each function to have three implementations in one process: the C library's and two interposers'.
const COUNT: usize = 96;
static THUNKS: [unsafe extern "C" fn(); COUNT] = thunks!(0 1 2 3 4 5 6 7 8 9 10 11);
static ROUTES: [OnceLock<Route>; COUNT] = [const { OnceLock::new() }; COUNT];

/// The address of a thunk that reports `call` and goes on to `target`, or `None` if all are taken.
pub fn leading_to(call: Call, target: usize) -> Option<usize> {
    let route = Route { call, target };
    let index = ROUTES.iter().position(|taken| *taken.get_or_init(|| route) == route)?;
    Some(THUNKS[index] as usize)
}

pub fn is_thunk(address: usize) -> bool {
    THUNKS.iter().any(|&thunk| thunk as usize == address)
}

/// Returns the address to go on to.
unsafe extern "C" fn dispatch(index: usize, arguments: &Arguments) -> usize {
    let route = ROUTES[index].wait();
    // SAFETY: this thunk stands in only for functions of the kind `route.call`.
    unsafe { super::before(route.call, arguments) };
    route.target
}

#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn thunk<const ROW: usize, const COLUMN: usize>() {
    naked_asm!(
        "endbr64",
        // `rax` counts the vector arguments of a variadic call. Seven pushes also align the stack.
        "push rax; push r9; push r8; push rcx; push rdx; push rsi; push rdi",
        "mov edi, {index}",
        "mov rsi, rsp",
        "call {dispatch}",
        "mov r11, rax",
        "pop rdi; pop rsi; pop rdx; pop rcx; pop r8; pop r9; pop rax",
        "jmp r11",
        index = const ROW * 8 + COLUMN,
        dispatch = sym dispatch,
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
unsafe extern "C" fn thunk<const ROW: usize, const COLUMN: usize>() {
    naked_asm!(
        "hint #34", // bti c
        "stp x29, x30, [sp, #-64]!",
        "mov x29, sp",
        "stp x0, x1, [sp, #16]; stp x2, x3, [sp, #32]; stp x4, x5, [sp, #48]",
        "mov x0, #{index}",
        "add x1, sp, #16",
        "bl {dispatch}",
        "mov x16, x0", // a branch through x16 may land on the target's own `bti c`
        "ldp x0, x1, [sp, #16]; ldp x2, x3, [sp, #32]; ldp x4, x5, [sp, #48]",
        "ldp x29, x30, [sp], #64",
        "br x16",
        index = const ROW * 8 + COLUMN,
        dispatch = sym dispatch,
    )
}
