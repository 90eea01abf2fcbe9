// Draws a surface once per pose, each into its own tile of an atlas. The camera is OpenCV's, and row 0 of the atlas
// is the top of an image, so nothing is flipped on read-back.
//
// COLOURS, TEXTURE  the surface has them
// TEXTURE_ALPHA     the texture has a fourth channel
// AVERAGED          normals are used at their own length
// AFFINE            the faces are so small that values may cross them without regard to perspective
// STRETCHED         the pose also scales, by different amounts along each axis
// LIT               each pose brings its own lights and material
// NORMALS, ALBEDO   write that and the depth as floats, in place of a shaded colour
// LABELS            write the depth, and with HALF_NORMALS the normal to a second output
// CUT_OUT           leave out what is less opaque than the cut-off
// BLENDED           leave out what is too faint for a label, or in a picture what is not wholly opaque
// TRANSLUCENT       draw what BLENDED leaves out of a picture, multiplied by its opacity
// OCCLUDER          write the depth negated, to tell it from the object's

#if defined(CUT_OUT) || defined(BLENDED) || defined(TRANSLUCENT)
#define SEE_THROUGH
#endif
#if defined(NORMALS) || defined(ALBEDO) || defined(LABELS)
#define DEPTH
#endif

#ifdef VERTEX
#define PASSED out
#else
#define PASSED in
#endif
#ifdef AFFINE
#define VARYING noperspective PASSED
#else
#define VARYING PASSED
#endif

VARYING vec3 normal;
#ifdef COLOURS
VARYING vec3 colour;
#endif
#ifdef TEXTURE
VARYING vec2 uv;
#endif
#ifdef SEE_THROUGH
VARYING vec2 opacity_and_cutoff;
#endif
#ifdef DEPTH
VARYING float depth;
#endif
#ifdef LIT
// Key direction and shininess; key colour and specular strength; fill direction; fill colour; ambient; tint.
flat PASSED vec4 look[6];
#endif

#ifdef VERTEX

layout(location = 0) in vec3 in_position;
layout(location = 1) in vec3 in_normal;
layout(location = 2) in vec3 in_colour;
layout(location = 3) in vec2 in_uv;
layout(location = 4) in vec2 in_alpha;
layout(location = 5) in vec4 in_tile;  // The tile's middle in the atlas, from -1 to 1; the near and far planes.
layout(location = 6) in mat3x4 in_pose;  // The rows of [R | t].
#ifdef LIT
layout(location = 9) in vec4 in_look[6];
#endif

uniform vec4 projection;  // Scale and offset from x/z and y/z to the tile's own -1 to 1.
uniform vec2 tile_size;

void main() {
    vec3 point = vec4(in_position, 1.0) * in_pose;
    vec2 in_frame = projection.xy * point.xy + projection.zw * point.z;
    float near = in_tile.z, far = in_tile.w;
    float z = ((far + near) * point.z - 2.0 * far * near) / (far - near);
    gl_Position = vec4(in_frame * tile_size + in_tile.xy * point.z, z, point.z);
    gl_ClipDistance[0] = point.z - in_frame.x;
    gl_ClipDistance[1] = point.z + in_frame.x;
    gl_ClipDistance[2] = point.z - in_frame.y;
    gl_ClipDistance[3] = point.z + in_frame.y;

#ifdef STRETCHED
    normal = normalize(in_normal * transpose(inverse(mat3(in_pose))));
#else
    normal = in_normal * mat3(in_pose);
#endif
#ifdef COLOURS
    colour = in_colour;
#endif
#ifdef TEXTURE
    uv = vec2(in_uv.x, 1.0 - in_uv.y);
#endif
#ifdef SEE_THROUGH
    opacity_and_cutoff = in_alpha;
#endif
#ifdef DEPTH
    depth = point.z;
#endif
#ifdef LIT
    for (int i = 0; i < 6; i++) look[i] = in_look[i];
#endif
}

#else

const vec3 TO_LIGHT = normalize(vec3(-0.3, -0.45, -0.85));  // From above and to the left of the camera.
const float AMBIENT = 0.2;

uniform sampler2D image;
layout(location = 0) out vec4 result;
#ifdef HALF_NORMALS
layout(location = 1) out vec4 half_normal;
#endif

#ifdef SEE_THROUGH
const float NEARLY_OPAQUE = 0.99, ROUNDING = 1e-5;

// The opacity that decides whether a point is there. It ignores the mipmaps, which would eat thin parts.
float sharp_opacity() {
#if !defined(TEXTURE)
    return opacity_and_cutoff.x;
#elif defined(CUT_OUT)
    return opacity_and_cutoff.x * textureLod(image, uv, 0.0).a;
#else
    // The nearest texel's: with so low a threshold, a filter would widen the outline.
    vec2 size = vec2(textureSize(image, 0));
    return opacity_and_cutoff.x * textureLod(image, (floor(uv * size) + 0.5) / size, 0.0).a;
#endif
}
#endif

void main() {
    vec3 n = gl_FrontFacing ? normal : -normal;
#ifndef AVERAGED
    n *= inversesqrt(max(dot(n, n), 1e-12));
#endif
#ifdef COLOURS
    vec3 albedo = colour;
#elif defined(TEXTURE)
    vec3 albedo = vec3(1.0);
#else
    vec3 albedo = vec3(PLAIN_GREY);
#endif
    float opacity = 1.0;
#ifdef TEXTURE
    // Texels are stored multiplied by their alpha, so that the colour of clear ones does not seep into the rest.
    vec4 texel = texture(image, uv);
    albedo *= texel.rgb;
#ifdef TEXTURE_ALPHA
    albedo /= max(texel.a, 1.0 / 255.0);
    opacity = texel.a;
#endif
#endif

#ifdef SEE_THROUGH
    opacity *= opacity_and_cutoff.x;
#endif
#if defined(CUT_OUT)
    if (sharp_opacity() < opacity_and_cutoff.y - ROUNDING) discard;
#elif defined(BLENDED) && (defined(NORMALS) || defined(LABELS))
    if (sharp_opacity() < FAINTEST) discard;
#elif defined(BLENDED)
    if (opacity < NEARLY_OPAQUE) discard;
#elif defined(TRANSLUCENT)
    if (opacity >= NEARLY_OPAQUE) discard;
#endif

#ifdef OCCLUDER
    const float DEPTH_SIGN = -1.0;
#else
    const float DEPTH_SIGN = 1.0;
#endif
#if defined(LABELS)
    result = vec4(DEPTH_SIGN * depth);
#ifdef HALF_NORMALS
    // Rounded here, because a driver may simply cut off the 13 bits that half precision lacks.
    half_normal = vec4(uintBitsToFloat((floatBitsToUint(n) + 0x1000u) & ~0x1fffu), 0.0);
#endif
#elif defined(NORMALS)
    result = vec4(n, DEPTH_SIGN * depth);
#elif defined(ALBEDO)
    result = vec4(albedo, depth);
#elif defined(LIT)
    float key = max(dot(n, look[0].xyz), 0.0);
    vec3 light = look[4].rgb + key * look[1].rgb + max(dot(n, look[2].xyz), 0.0) * look[3].rgb;
    vec3 halfway = normalize(look[0].xyz + vec3(0.0, 0.0, -1.0));
    float facing = max(dot(n, halfway) * inversesqrt(max(dot(n, n), 1e-12)), 1e-6);
    float highlight = look[1].w * pow(facing, look[0].w) * min(4.0 * key, 1.0);
    albedo = mix(albedo, vec3(dot(albedo, vec3(1.0 / 3.0))), look[5].w) * look[5].rgb;
    result = vec4(albedo * light + highlight * look[1].rgb, 1.0);
#else
    result = vec4(albedo * (AMBIENT + (1.0 - AMBIENT) * max(dot(n, TO_LIGHT), 0.0)), 1.0);
#endif
#ifdef TRANSLUCENT
    result = vec4(min(result.rgb, 1.0), 1.0) * opacity;
#endif
}

#endif
