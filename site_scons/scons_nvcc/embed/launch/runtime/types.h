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
/* C++ would turn a float or a pointer into an integer or a bool without a word. */
template <class T> struct ${p}_no_integer { enum { value = 0 }; };
template <class T> struct ${p}_no_integer<T *> { enum { value = 1 }; };
template <> struct ${p}_no_integer<float> { enum { value = 1 }; };
template <> struct ${p}_no_integer<double> { enum { value = 1 }; };
template <> struct ${p}_no_integer<long double> { enum { value = 1 }; };
template <class T, class U> struct ${p}_same { enum { value = 0 }; };
template <class T> struct ${p}_same<T, T> { enum { value = 1 }; };
template <bool> struct ${p}_if {};
template <> struct ${p}_if<true> { typedef int type; };
/* Lets C++ pass a value of the right type and size as it is. */
#define ${P}_FROM(Name, ...) \
    Name() = default; \
    template <class T> Name(const T &value) { \
        static_assert(sizeof(T) == sizeof bytes && (__VA_ARGS__), "the kernel takes another type here"); \
        memcpy(bytes, (const void *)&value, sizeof bytes); \
    }
#elif defined(__cplusplus)
#define ${P}_FROM(Name, condition)
#else
#define ${P}_FROM(Name, ...)
#endif

