// The passes that follow the drawing, one rectangle per tile.
//
// SAMPLES n   average n x n samples into each pixel
// FILTERED    in place of SAMPLES, with at most 2 x 2: take the value between the nearest four
// BACKGROUND  with either: put a piece of a background picture behind the object
// SENSOR      blur, exposure and noise
// GREY        write luma

#ifdef VERTEX

layout(location = 0) in vec2 in_corner;
layout(location = 5) in vec4 in_tile;
layout(location = 6) in vec4 in_effect[4];
uniform vec2 tile_size;
out vec2 in_frame;
flat out vec4 effect[4];

void main() {
    gl_Position = vec4(in_corner * tile_size + in_tile.xy, 0.0, 1.0);
    in_frame = in_corner;
    for (int i = 0; i < 4; i++) effect[i] = in_effect[i];
}

#else

in vec2 in_frame;
// The background's 2x2 map; its offset and picture; its colour and share of grey; blur, noise, gamma and seed.
flat in vec4 effect[4];
uniform sampler2D source;
uniform sampler2DArray backgrounds;
uniform vec2 tile_size;
uniform vec2 tile_pixels;
uniform int top;  // The first row of the band that is being drawn.
uniform vec2 frame;  // The height of what a tile holds, as a share of the image, and its middle from -1 to 1.
out vec4 result;

const vec3 LUMA = vec3(0.299, 0.587, 0.114);

uint scramble(uint x) {
    x = (x ^ (x >> 16)) * 0x7feb352du;
    x = (x ^ (x >> 15)) * 0x846ca68bu;
    return x ^ (x >> 16);
}

// Nearly normal, with variance 1: the sum of four random bytes.
float gaussian(uint key) {
    uint bits = scramble(key);
    return (float((bits & 255u) + (bits >> 8 & 255u) + (bits >> 16 & 255u) + (bits >> 24)) - 510.0) / 147.8;
}

void main() {
    ivec2 pixel = ivec2(gl_FragCoord.xy);
    vec4 total = vec4(0.0);
#ifdef SENSOR
    ivec2 size = ivec2(tile_pixels), first = pixel / size * size, local = pixel - first;
    float side = exp(-0.5 / (effect[3].x * effect[3].x));
    for (int y = -1; y <= 1; y++)
        for (int x = -1; x <= 1; x++) {
            float weight = (x == 0 ? 1.0 : side) * (y == 0 ? 1.0 : side);
            total += weight * vec4(texelFetch(source, first + clamp(local + ivec2(x, y), ivec2(0), size - 1), 0).rgb, 1.0);
        }
    uint key = scramble(uint(effect[3].w)) + 3u * uint(local.y * size.x + local.x);
    vec3 noise = vec3(gaussian(key), gaussian(key + 1u), gaussian(key + 2u));
    vec3 colour = pow(max(total.rgb / total.a, 1e-6), vec3(effect[3].z)) + effect[3].y * noise;
#else
#ifdef FILTERED
    total = textureLod(source, (gl_FragCoord.xy - vec2(0, top)) * tile_size / tile_pixels, 0.0);
#else
    for (int y = 0; y < SAMPLES; y++)
        for (int x = 0; x < SAMPLES; x++) total += texelFetch(source, (pixel - ivec2(0, top)) * SAMPLES + ivec2(x, y), 0);
    total /= float(SAMPLES * SAMPLES);
#endif
    vec3 colour = total.rgb;
#ifdef BACKGROUND
    vec2 place = mat2(effect[0]) * vec2(in_frame.x, in_frame.y * frame.x + frame.y) + effect[1].xy;
    vec3 behind = texture(backgrounds, vec3(place, effect[1].z)).rgb;
    colour += (1.0 - total.a) * mix(behind, vec3(dot(behind, LUMA)), effect[2].w) * effect[2].rgb;
#endif
#endif

#ifdef GREY
    colour = vec3(dot(colour, LUMA));
#endif
    result = vec4(colour, 1.0);
}

#endif
