// What is sorted: an element's key and its place in the row, packed into one unsigned number. No two
// items of a row are equal, so every method gives the same, stable order.
#include "core/memory.hip"

namespace hgc {

// An item that 64 bits cannot hold.
struct WideItem {
    u64 key, tail;
    HGC_FN bool operator<(const WideItem &other) const
    {
        return key < other.key || (key == other.key && tail < other.tail);
    }
};

// Keys for the floating-point type T: numbers in the same order, with NaN largest.
template <class T, class Bits, int MantissaBits> struct RealKeys {
    using Key = decltype(as_unsigned(Bits()));
    using Number = decltype(widen(T()));
    static constexpr int bits = 8 * sizeof(T);
    static constexpr Key sign = Key(1) << (bits - 1), all = sign | (sign - 1);

    static HGC_FN Key code_of(Number x) { return bit_cast<Bits>(narrow<T>(x)); }
    static HGC_FN bool is_negative_zero(Number x) { return code_of(x) == sign; }

    static HGC_FN Key key_of(Number x)
    {
        constexpr Key infinite = (sign - 1) >> MantissaBits << MantissaBits;
        const Key code = code_of(x);
        return (code & ~sign) > infinite ? all : code > sign ? code ^ all : code | sign;
    }

    static HGC_FN Number number_of(Key key, bool negative_zero)
    {
        return widen(bit_cast<T>(Bits(negative_zero ? sign : key & sign ? key ^ sign : key ^ all)));
    }
};

// Keys for integers from `Lowest` up, which take that many bits.
template <class T, int Bits, i64 Lowest> struct IntegerKeys {
    using Key = decltype(as_unsigned(T()));
    using Number = T;
    static constexpr int bits = Bits;
    static constexpr Key all = ~Key(0) >> (8 * sizeof(Key) - Bits);

    static HGC_FN bool is_negative_zero(T) { return false; }
    static HGC_FN Key key_of(T x) { return Key(x) - Key(Lowest); }
    static HGC_FN T number_of(Key key, bool) { return T(key + Key(Lowest)); }
};

// The key is in the top bits. Below it are the place, and a last bit that tells -0 from 0, whose
// keys are equal.
template <class Keys, class Packed, bool Descending> struct Items {
    using Item = Packed;
    using Key = typename Keys::Key;
    using Number = typename Keys::Number;
    static constexpr bool wide = is_same<Item, WideItem>;
    static constexpr int tail_bits = wide ? 32 : 8 * sizeof(Item) - Keys::bits;
    static constexpr Key flip = Descending ? Keys::all : 0;

    // It comes after every element's item.
    static HGC_FN Item padding()
    {
        if constexpr (wide)
            return {~0ull, ~0ull};
        else
            return ~Item(0);
    }

    static HGC_FN Item pack(Number x, u32 place)
    {
        const Key key = Keys::key_of(x) ^ flip;
        const u32 tail = place << 1 | Keys::is_negative_zero(x);
        if constexpr (wide)
            return {key, tail};
        else
            return Item(key) << tail_bits | tail;
    }

    static HGC_FN Key key(Item item)
    {
        if constexpr (wide)
            return item.key;
        else
            return Key(item >> tail_bits);
    }

    static HGC_FN u32 tail(Item item)
    {
        if constexpr (wide)
            return u32(item.tail);
        else
            return u32(item & ((Item(1) << tail_bits) - 1));
    }

    static HGC_FN i32 place(Item item) { return tail(item) >> 1; }
    static HGC_FN Number number(Item item)
    {
        return Keys::number_of(key(item) ^ flip, tail(item) & 1);
    }
};

} // namespace hgc
