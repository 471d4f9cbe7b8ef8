# Everything the compiled models take from C. Hosts are little-endian, as RISC-V is.

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport fma, fmaf
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy

ctypedef unsigned char u8
ctypedef unsigned short u16
ctypedef unsigned int u32
ctypedef unsigned long long u64
ctypedef signed char i8
ctypedef short i16
ctypedef int i32
ctypedef long long i64
ctypedef float f32
ctypedef double f64
ctypedef uintptr_t pointer

cdef extern from *:
    ctypedef unsigned long long u128 "__uint128_t"
    void __builtin_prefetch(void*) noexcept
    int __builtin_clzll(u64) noexcept
    int trailing_zeros "__builtin_ctzll"(u64) noexcept

cdef inline f64 f64_from_bits(u64 bits) noexcept:
    cdef f64 value
    memcpy(&value, &bits, 8)
    return value

cdef inline u64 f64_to_bits(f64 value) noexcept:
    cdef u64 bits
    memcpy(&bits, &value, 8)
    return bits

cdef inline f32 f32_from_bits(u32 bits) noexcept:
    cdef f32 value
    memcpy(&value, &bits, 4)
    return value

cdef inline u32 f32_to_bits(f32 value) noexcept:
    cdef u32 bits
    memcpy(&bits, &value, 4)
    return bits

cdef inline i32 bit_length(u64 value) noexcept:
    return 64 - __builtin_clzll(value) if value else 0

cdef inline u64 load(pointer source, u32 size_bytes) noexcept:
    cdef u64 value = 0
    if size_bytes == 8:  # a constant size makes this one instruction
        memcpy(&value, <void*>source, 8)
    else:
        memcpy(&value, <void*>source, size_bytes)
    return value

cdef inline void store(pointer destination, u32 size_bytes, u64 value) noexcept:
    if size_bytes == 8:
        memcpy(<void*>destination, &value, 8)
    else:
        memcpy(<void*>destination, &value, size_bytes)

cdef inline void copy(pointer destination, pointer source, u32 size_bytes) noexcept:
    memcpy(<void*>destination, <void*>source, size_bytes)

cdef inline pointer address_of(object buffer) except 0:
    cdef Py_buffer view
    PyObject_GetBuffer(buffer, &view, PyBUF_SIMPLE)
    cdef pointer address = <pointer>view.buf
    PyBuffer_Release(&view)
    return address

cdef inline void prefetch(pointer address) noexcept:
    __builtin_prefetch(<void*>address)

# Unicorn's `uc_reg_read` or `uc_reg_write`, and its `uc_emu_start`, called by address.
ctypedef int (*RegisterFunction)(void*, int, void*) noexcept
ctypedef int (*StartFunction)(void*, u64, u64, u64, size_t) noexcept

cdef inline u32 call_register(pointer function, pointer engine, i32 register, u32 value) noexcept:
    cdef u64 cell = value
    (<RegisterFunction><void*>function)(<void*>engine, register, &cell)
    return <u32>cell

cdef inline i32 call_step(pointer function, pointer engine, u64 pc) noexcept:
    return (<StartFunction><void*>function)(<void*>engine, pc, 0, 0, 1)
