#include <string.h>
#ifndef __cplusplus
#include <stdbool.h>
#endif

typedef struct ${p}_launch {
    unsigned grid[3], block[3]; /* 0 in y or z means 1 */
    unsigned shared_bytes;
    void *stream;
} ${p}_launch;

#if defined(__cplusplus) && (__cplusplus >= 201103L || defined(_MSC_VER))
#define ${P}_CHECKS 1
extern "C++" {
#include <type_traits>
}
/* Lets C++ pass a value of the right type and size as it is. */
#define ${P}_FROM(Name, condition) \
    Name() = default; \
    template <class T> Name(const T &value) { \
        static_assert(sizeof(T) == sizeof bytes && (condition), "the kernel takes another type here"); \
        memcpy(bytes, (const void *)&value, sizeof bytes); \
    }
#else
#define ${P}_FROM(Name, condition)
#endif

