/* Stands in for the system's header. cffi knows the types; the generator needs only the
   limits, for each pointer width. */
#define INT32_MAX 2147483647
#define INT64_MAX 9223372036854775807
#if POINTER_BITS == 32
#define INTPTR_MAX INT32_MAX
#define SIZE_MAX 4294967295U
#else
#define INTPTR_MAX INT64_MAX
#define SIZE_MAX 0xFFFFFFFFFFFFFFFF
#endif
