//! Aligned memory, and pointers that tasks share.

use std::alloc::{Layout, alloc_zeroed, dealloc};

use tapetum_graph::Error;
use tapetum_graph::plan::PADDING;

const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// A pointer that the tasks of a kernel share, each writing elements of its own.
pub struct Shared<T>(*mut T);

// SAFETY: the pointer is used only by kernels, under the crate's contract.
unsafe impl<T> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Shared<T> {}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Shared<T> {}

impl<T> Shared<T> {
    #[inline(always)]
    pub fn new(pointer: *mut T) -> Self {
        Self(pointer)
    }

    #[inline(always)]
    pub fn at(self, index: usize) -> *mut T {
        self.0.wrapping_add(index)
    }

    #[inline(always)]
    pub fn skip(self, count: usize) -> Self {
        Self(self.at(count))
    }

    #[inline(always)]
    pub fn cast<U>(self) -> Shared<U> {
        Shared(self.0.cast())
    }
}

/// Initialised bytes on a cache line boundary, followed by `PADDING` more.
pub struct Allocation {
    base: Shared<u8>,
    layout: Layout,
    start: Shared<u8>,
    bytes: usize,
}

impl Allocation {
    pub fn new(bytes: usize) -> Result<Self, Error> {
        let alignment = if bytes >= HUGE_PAGE { HUGE_PAGE } else { CACHE_LINE };
        // Aligning by hand lets the allocator hand out zero pages without touching them.
        let layout = Layout::array::<u8>(bytes.saturating_add(alignment + PADDING));
        let layout = layout.or(Err(Error::OutOfMemory { bytes }))?;
        // SAFETY: the layout is not empty.
        let base = unsafe { alloc_zeroed(layout) };
        if base.is_null() {
            return Err(Error::OutOfMemory { bytes });
        }
        let start = base.wrapping_add(base.addr().next_multiple_of(alignment) - base.addr());
        #[cfg(target_os = "linux")]
        if alignment == HUGE_PAGE {
            // SAFETY: the range is ours, and the advice does not change its contents.
            unsafe { libc::madvise(start.cast(), bytes, libc::MADV_HUGEPAGE) };
        }
        Ok(Self { base: Shared(base), layout, start: Shared(start), bytes })
    }

    pub fn start<T>(&self) -> Shared<T> {
        self.start.cast()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `new` allocated this pointer with this layout.
        unsafe { dealloc(self.base.0, self.layout) }
    }
}

/// Working memory that grows to the largest size asked of it.
#[derive(Default)]
pub struct Scratch(Option<Allocation>);

impl Scratch {
    /// Room for `count` elements with any contents, valid until the next call.
    pub fn reserve<T>(&mut self, count: usize) -> Result<Shared<T>, Error> {
        let bytes = count.saturating_mul(size_of::<T>());
        // Taken first, so that the old memory is freed before the new is allocated.
        let kept = self.0.take().filter(|allocation| allocation.bytes >= bytes);
        Ok(self.0.insert(kept.map_or_else(|| Allocation::new(bytes), Ok)?).start())
    }

    /// As [`reserve`](Self::reserve), for the cache-sized buffers of a task. A fused program may read a
    /// turn past their end.
    #[inline]
    pub fn floats(&mut self, count: usize) -> *mut f32 {
        let count = count + crate::fused::TURN;
        match &self.0 {
            Some(allocation) if allocation.bytes >= count * 4 => allocation.start().0,
            _ => {
                // On a huge page a buffer spreads evenly over the cache, and takes one address translation.
                let count = if count * 4 > HUGE_PAGE / 16 { count.max(HUGE_PAGE / 4) } else { count };
                self.reserve(count).unwrap_or_else(|error| panic!("{error}")).0
            }
        }
    }
}
