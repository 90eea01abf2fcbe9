// What a camera does to a whole frame: blur, vignetting, saturation, gamma and noise.

#ifdef VERTEX

layout(location = 0) in vec3 in_position;
noperspective out vec2 in_frame;

void main() {
    gl_Position = vec4(in_position.xy, 0.0, 1.0);
    in_frame = in_position.xy;
}

#else

noperspective in vec2 in_frame;
uniform sampler2D source;
uniform vec4 taps;  // Where a pixel's own sample lies from its middle, and how far from that the blur reads.
uniform vec4 response;  // Noise, gamma, vignetting and saturation.
uniform int seed;
out vec4 result;

uint scramble(uint x) {
    x = (x ^ (x >> 16)) * 0x7feb352du;
    x = (x ^ (x >> 15)) * 0x846ca68bu;
    return x ^ (x >> 16);
}

vec3 tap(float x, float y) {
    return textureLod(source, 0.5 + 0.5 * in_frame + taps.xy + taps.zw * vec2(x, y), 0.0).rgb;
}

void main() {
    vec3 colour = 0.25 * (tap(-1.0, -1.0) + tap(1.0, -1.0) + tap(-1.0, 1.0) + tap(1.0, 1.0));
    colour = mix(vec3(dot(colour, vec3(0.299, 0.587, 0.114))), colour, response.w);
    colour = clamp(colour * (1.0 - 0.5 * response.z * dot(in_frame, in_frame)), 0.0, 1.0);
    colour /= response.y + (1.0 - response.y) * colour;  // Schlick's stand-in for a power.

    // Each channel has a random byte of its own and shares one with the others. Their difference has variance 1.
    uint bits = scramble(uint(seed) * 0x9e3779b9u + uint(gl_FragCoord.y) * 4099u + uint(gl_FragCoord.x));
    vec3 noise = vec3(ivec3(uvec3(bits, bits >> 8, bits >> 16) & 255u) - int(bits >> 24)) / 104.5;
    result = vec4(colour + response.x * noise, 1.0);
}

#endif
