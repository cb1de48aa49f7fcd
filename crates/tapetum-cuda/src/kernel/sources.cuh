// Operations that are not element-wise, as their value at one position in memory order.

// One axis of a window.
struct Slide {
    int kernel, stride, padding, dilation;
    FUNCTION Index source(Index output, Index tap) const { return output * stride + tap * dilation - padding; }
};

struct Window {
    Slide rows, columns;
};

struct Place {
    Index item, y, x, channel;
};

// Four axes, channels last. Weights are held in the same way, a filter for each item.
struct Images {
    Index items, channels, height, width;

    FUNCTION bool holds(Index y, Index x) const { return y >= 0 && y < height && x >= 0 && x < width; }

    FUNCTION Index position(Index item, Index y, Index x, Index channel) const {
        return ((item * height + y) * width + x) * channels + channel;
    }

    FUNCTION Place place(Index position) const {
        const Index pixel = position / channels, line = pixel / width;
        return {line / height, line % height, pixel % width, position % channels};
    }
};

// For each lane, a NaN or else the first maximum of the window at `output`, and its tap.
struct Winners {
    Values values;
    int taps[LANES];
};

template <class T> FUNCTION Winners winners(const T* image, Images images, Window window, Place output) {
    Winners best;
    EACH_LANE best.values[lane] = lowest(), best.taps[lane] = -1;
    for (int row = 0; row < window.rows.kernel; row++) {
        for (int column = 0; column < window.columns.kernel; column++) {
            const Index y = window.rows.source(output.y, row), x = window.columns.source(output.x, column);
            if (!images.holds(y, x)) continue;
            Values next = load(image + images.position(output.item, y, x, output.channel));
            EACH_LANE if (next[lane] > best.values[lane] || next[lane] != next[lane] || best.taps[lane] < 0) {
                best.values[lane] = next[lane];
                best.taps[lane] = row * window.columns.kernel + column;
            }
        }
    }
    return best;
}

template <class T>
FUNCTION Values max_pool(Index position, const T* image, Images images, Images pooled, Window window) {
    return winners(image, images, window, pooled.place(position)).values;
}

// Each pixel asks the windows that cover it whether it won them, so no two threads write one element.
template <class T, class G>
FUNCTION Values max_pool_gradient(Index position, const T* image, const G* gradient, Images images,
                                  Images pooled, Window window) {
    const Place pixel = images.place(position);
    const Slide rows = window.rows, columns = window.columns;
    const Index top = pixel.y + rows.padding, left = pixel.x + columns.padding;
    Values sums = splat(0.0f);
#pragma unroll 1
    for (int row = top % rows.stride; row < rows.kernel; row += rows.stride) {
#pragma unroll 1
        for (int column = left % columns.stride; column < columns.kernel; column += columns.stride) {
            const Place output = {pixel.item, (top - row) / rows.stride, (left - column) / columns.stride, pixel.channel};
            if (!pooled.holds(output.y, output.x)) continue;
            const Winners best = winners(image, images, window, output);
            Values shares = load(gradient + pooled.position(output.item, output.y, output.x, output.channel));
            EACH_LANE sums[lane] += best.taps[lane] == row * columns.kernel + column ? shares[lane] : 0.0f;
        }
    }
    return sums;
}

// The rest work on one element a thread.

// A bad index is noted in the table's first word, with the axis's size, and counts as 0.
FUNCTION Index checked(Word* table, float index, Index size) {
    if (index >= 0.0f && (Index)index < size) return (Index)index;
    atomicMax(table, (Word)size << 32 | __float_as_uint(index));
    return 0;
}

template <class T>
FUNCTION Values gather(Index position, const T* whole, const float* indices, Word* table, Index count, Index size,
                       Index inner) {
    const Index run = position / inner;
    return load(whole + (run / count * size + checked(table, indices[run % count], size)) * inner + position % inner);
}

// One thread adds up one line along the axis, in the order of the indices.
FUNCTION void scatter_add(Index line, const float* parts, const float* indices, Word* table, Index count, Index size,
                          Index inner, float* sums) {
    const Index outer = line / inner, offset = line % inner;
    for (Index entry = 0; entry < count; entry++) {
        const Index index = checked(table, indices[entry], size);
        sums[(outer * size + index) * inner + offset] += parts[(outer * count + entry) * inner + offset];
    }
}

// SplitMix64, as on every device.
FUNCTION Values uniform(Index position, const Byte* key) {
    Word bits = 0;
    for (int byte = 0; byte < 8; byte++) bits |= (Word)key[byte] << 8 * byte;
    bits += ((Word)position + 1) * 0x9e3779b97f4a7c15ull;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
    return splat((float)(unsigned)((bits ^ bits >> 31) >> 40) / 16777216.0f);
}

// Plain products, for the shapes that cuBLASLt and cuDNN have no exact and repeatable kernel for.

template <class L, class R>
FUNCTION Values matrix_product(Index position, const L* left, const R* right, Index rows, Index depth, Index columns,
                               Index batch_stride, Index depth_stride, Index column_stride) {
    const Index row = position / columns;
    left += row * depth;
    right += row / rows * batch_stride + position % columns * column_stride;
    float sum = 0.0f;
    for (Index term = 0; term < depth; term++) sum += widen(left[term]) * widen(right[term * depth_stride]);
    return splat(sum);
}

struct Convolution {
    Images images, filters, outputs;
    Window window;
    FUNCTION Index group_filters() const { return filters.items / (images.channels / filters.channels); }
    FUNCTION Index first_channel(Index filter) const { return filter / group_filters() * filters.channels; }
};

template <class T, class W>
FUNCTION Values convolution(Index position, const T* image, const W* weights, Convolution shapes) {
    const Place output = shapes.outputs.place(position);
    float sum = 0.0f;
    for (Index row = 0; row < shapes.filters.height; row++) {
        for (Index column = 0; column < shapes.filters.width; column++) {
            const Index y = shapes.window.rows.source(output.y, row), x = shapes.window.columns.source(output.x, column);
            if (!shapes.images.holds(y, x)) continue;
            const T* pixel = image + shapes.images.position(output.item, y, x, shapes.first_channel(output.channel));
            const W* tap = weights + shapes.filters.position(output.channel, row, column, 0);
            for (Index term = 0; term < shapes.filters.channels; term++) sum += widen(pixel[term]) * widen(tap[term]);
        }
    }
    return splat(sum);
}

template <class G, class W>
FUNCTION Values transposed_convolution(Index position, const G* gradient, const W* weights, Convolution shapes) {
    const Place pixel = shapes.images.place(position);
    const Slide rows = shapes.window.rows, columns = shapes.window.columns;
    const Index first = pixel.channel / shapes.filters.channels * shapes.group_filters();
    float sum = 0.0f;
    for (Index row = 0; row < shapes.filters.height; row++) {
        for (Index column = 0; column < shapes.filters.width; column++) {
            const Index top = pixel.y - rows.source(0, row), left = pixel.x - columns.source(0, column);
            const Index y = top / rows.stride, x = left / columns.stride;
            if (top % rows.stride != 0 || left % columns.stride != 0 || !shapes.outputs.holds(y, x)) continue;
            for (Index filter = first; filter < first + shapes.group_filters(); filter++) {
                const Index tap = shapes.filters.position(filter, row, column, pixel.channel % shapes.filters.channels);
                sum += widen(gradient[shapes.outputs.position(pixel.item, y, x, filter)]) * widen(weights[tap]);
            }
        }
    }
    return splat(sum);
}

template <class T, class G>
FUNCTION Values convolution_weight_gradient(Index position, const T* image, const G* gradient, Convolution shapes) {
    const Place tap = shapes.filters.place(position);
    const Index channel = shapes.first_channel(tap.item) + tap.channel;
    float sum = 0.0f;
    for (Index line = 0; line < shapes.outputs.items * shapes.outputs.height; line++) {
        const Index item = line / shapes.outputs.height, row = line % shapes.outputs.height;
        // Summing line by line keeps the rounding of a long sum small.
        float part = 0.0f;
        for (Index column = 0; column < shapes.outputs.width; column++) {
            const Index y = shapes.window.rows.source(row, tap.y), x = shapes.window.columns.source(column, tap.x);
            if (!shapes.images.holds(y, x)) continue;
            part += widen(image[shapes.images.position(item, y, x, channel)]) *
                    widen(gradient[shapes.outputs.position(item, row, column, tap.item)]);
        }
        sum += part;
    }
    return splat(sum);
}
