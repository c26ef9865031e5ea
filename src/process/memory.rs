//! peri's own memory.

/// Has glibc grow its heaps in large steps, of which only the pages in use count. By default it makes a system call for
/// each page of a thread's heap, and gives a request's buffers back only to fault them in again for the next.
pub fn tune_allocator() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the calls take the allocator's own locks, and only set numbers.
    unsafe {
        const STEP: libc::c_int = 4 << 20;
        libc::mallopt(libc::M_TOP_PAD, STEP);
        // The first setting stops glibc from raising this one as it goes.
        libc::mallopt(libc::M_MMAP_THRESHOLD, STEP);
    }
}

/// Gives freed memory back to the system. glibc does that by itself only for the end of its heap.
pub fn release_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call takes the allocator's own locks, and touches nothing that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}
