// Integers, short vectors and compile-time loops. Templates include no system header.
//
// A kernel's template takes the graph's own struct, Fused, as `K` or `Gemm`. Each
// template's opening comment lists the members that it needs. These are common to all:
//   K::Index       the type of indices and offsets
//   K::grid_width  not 0 if the grid is folded over x and y
//   K::threads     in a workgroup
namespace hgc {

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;

template <class T> HGC_FN constexpr T least(T a, T b) { return b < a ? b : a; }
template <class T> HGC_FN constexpr T greatest(T a, T b) { return a < b ? b : a; }
template <class T, class U> HGC_FN constexpr T ceil_div(T a, U b) { return (a + b - 1) / b; }

struct Empty {};

template <class T, int N> struct Vec {
    T item[N];
    HGC_FN T &operator[](int i) { return item[i]; }
    HGC_FN const T &operator[](int i) const { return item[i]; }
};

template <class To, class From> HGC_FN To bit_cast(const From &from)
{
    return __builtin_bit_cast(To, from);
}

// Calls f(Constant<0>{}) to f(Constant<N - 1>{}), for loops whose counter must be a constant.
template <int N> struct Constant {
    static constexpr int value = N;
    HGC_FN constexpr operator int() const { return N; }
};

template <int N, int I = 0, class F> HGC_FN void repeat(F &&f)
{
    if constexpr (I < N) {
        f(Constant<I>{});
        repeat<N, I + 1>(f);
    }
}

} // namespace hgc
