// Draws the bodies of a whole frame. The camera is OpenCV's, and row 0 is the top of the image.
//
// OUTLINE           only cover the pixels: for the shadow map, and for whole masks
// BACKDROP          a rectangle that fills the frame behind everything, without light
// PATTERN           a piece of a background picture is mixed into the colour
// COLOURS, TEXTURE, TEXTURE_ALPHA, CUT_OUT, BLENDED   as in surface.glsl

#if defined(CUT_OUT) || defined(BLENDED)
#define SEE_THROUGH
#endif
#if !defined(OUTLINE) && !defined(BACKDROP)
#define LIT
#endif

#ifdef VERTEX
#define VARYING out
#else
#define VARYING in
#endif

#ifdef LIT
VARYING vec3 normal;
VARYING vec3 point;
VARYING vec3 in_shadow_map;
#endif
#ifdef COLOURS
VARYING vec3 colour;
#endif
#if defined(TEXTURE) || defined(PATTERN)
VARYING vec2 uv;
#endif
#ifdef SEE_THROUGH
VARYING vec2 opacity_and_cutoff;
#endif

uniform vec4 to_key;  // The direction, and the width of a shadow's edge in the shadow map.

#ifdef VERTEX

layout(location = 0) in vec3 in_position;
layout(location = 1) in vec3 in_normal;
layout(location = 2) in vec3 in_colour;
layout(location = 3) in vec2 in_uv;
layout(location = 4) in vec2 in_alpha;
layout(location = 5) in mat4 in_clip;  // Rows, from the model to clip space.
layout(location = 9) in mat3x4 in_pose;  // Rows, from the model to the camera.
layout(location = 12) in mat2x4 in_pattern;

uniform vec4 shadow_x, shadow_y, shadow_z;  // From the camera to the shadow map.
uniform vec2 shadow_bias;  // Along the normal and towards the light, so that a surface does not shade itself.

void main() {
    vec4 position = vec4(in_position, 1.0);
    gl_Position = position * in_clip;
#ifdef LIT
    point = position * in_pose;
    normal = in_normal * mat3(in_pose);
    vec3 outward = normal * inversesqrt(max(dot(normal, normal), 1e-20));
    outward *= dot(outward, to_key.xyz) < 0.0 ? -1.0 : 1.0;
    vec4 lifted = vec4(point + shadow_bias.x * outward + shadow_bias.y * to_key.xyz, 1.0);
    in_shadow_map = vec3(dot(lifted, shadow_x), dot(lifted, shadow_y), dot(lifted, shadow_z));
#endif
#ifdef COLOURS
    colour = in_colour;
#endif
#if defined(TEXTURE)
    uv = vec2(in_uv.x, 1.0 - in_uv.y);
#elif defined(PATTERN)
    uv = position * in_pattern;
#endif
#ifdef SEE_THROUGH
    opacity_and_cutoff = in_alpha;
#endif
}

#else

uniform sampler2D image;
uniform sampler2DArray pictures;
uniform sampler2DShadow shadow_map;
uniform vec3 key, to_fill, fill, up, sky, ground;
uniform vec4 paint;  // The colour, and the instance's number over 255.
uniform vec3 finish;  // Gloss, shininess and metal.
uniform vec2 pattern;  // The picture and its strength.

layout(location = 0) out vec4 result;
#ifndef OUTLINE
layout(location = 1) out vec4 instance;
#endif

#ifdef LIT
// Neighbouring pixels look in different directions, and the sensor's blur averages them.
float lit_share() {
    vec2 odd = 4.0 * fract(0.5 * gl_FragCoord.xy) - 2.0;
    vec2 aside = to_key.w * (odd * 0.6 + vec2(-odd.y, odd.x) * 0.35 * odd.x * odd.y);
    return texture(shadow_map, vec3(in_shadow_map.xy + aside, min(in_shadow_map.z, 0.9999)));
}

// Light adds up in linear values, for which the square of a colour stands.
vec3 shaded(vec3 albedo) {
    albedo *= albedo;
    vec3 n = (gl_FrontFacing ? normal : -normal) * inversesqrt(max(dot(normal, normal), 1e-20));
    vec3 to_eye = -normalize(point);
    float facing_key = max(dot(n, to_key.xyz), 0.0);
    vec3 direct = key * lit_share();
    vec3 ambient = mix(ground, sky, 0.5 + 0.5 * dot(n, up));
    vec3 light = ambient + direct * facing_key + fill * max(dot(n, to_fill), 0.0);

    // Schlick's stand-in for a power of the cosine.
    float aligned = clamp(dot(n, normalize(to_key.xyz + to_eye)), 0.0, 1.0);
    float lobe = aligned / (finish.y - finish.y * aligned + aligned);
    vec3 highlight = finish.x * lobe * lobe * min(4.0 * facing_key, 1.0) * direct;

    // Metal mirrors a room of bright and dark bands.
    vec3 mirrored = reflect(-to_eye, n);
    float band = abs(2.0 * fract(0.45 * dot(mirrored, up) + 0.3 * dot(mirrored, to_fill)) - 1.0);
    vec3 room = (sky + 0.5 * key) * (0.1 + 1.2 * band * band);
    return sqrt(albedo * mix(light, room, finish.z) + highlight * mix(vec3(1.0), 2.0 * albedo, finish.z));
}
#endif

void main() {
    vec3 albedo = paint.rgb;
    float opacity = 1.0;
#ifdef COLOURS
    albedo *= colour;
#endif
#if defined(TEXTURE)
    vec4 texel = texture(image, uv);
    albedo *= texel.rgb;
#ifdef TEXTURE_ALPHA
    albedo /= max(texel.a, 1.0 / 255.0);
    opacity = textureLod(image, uv, 0.0).a;  // Mipmaps would eat thin parts.
#endif
#elif defined(PATTERN)
    albedo = mix(albedo, texture(pictures, vec3(uv, pattern.x)).rgb, pattern.y);
#endif

#if defined(CUT_OUT)
    if (opacity * opacity_and_cutoff.x < opacity_and_cutoff.y - 1e-5) discard;
    opacity = 1.0;
#elif defined(BLENDED)
    opacity *= opacity_and_cutoff.x;
    if (opacity < FAINTEST) discard;
#endif

#ifdef OUTLINE
    result = vec4(1.0);
#else
#ifdef LIT
    albedo = shaded(albedo);
#endif
    result = vec4(albedo, opacity);
    instance = vec4(paint.a);
#endif
}

#endif
