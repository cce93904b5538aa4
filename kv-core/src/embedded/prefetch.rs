//! Software prefetching. Memory latency is most of the cost of a read.

const LINE_BYTES: usize = 64;

/// Starts loading every cache line of `value`, without waiting for any.
#[inline]
pub fn prefetch<T: ?Sized>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    let line_offset = start.addr() % LINE_BYTES;
    for line in 0..(line_offset + size_of_val(value)).div_ceil(LINE_BYTES) {
        prefetch_line(start.wrapping_sub(line_offset).wrapping_add(line * LINE_BYTES));
    }
}

#[inline]
#[allow(unsafe_code, unused_variables, reason = "`std::hint::prefetch_read` is not stable yet")]
fn prefetch_line(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch of any address has no visible effect.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
}
