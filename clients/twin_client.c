/* A client of pmc-twin's `framed` protocol (docs/remote.md). MIT licence.
 *
 * It is C89 that also compiles as C++98, needs no 64-bit integer, allocates nothing, and uses only
 * the system's sockets: POSIX, or Winsock (link ws2_32). Floats must be IEEE 754, in either byte
 * order. Include this file in one source file, before any system header:
 *
 *     #include "twin_client.c"
 *
 *     twin_client client;
 *     twin_reply reply;
 *     twin_init(&client, "10.0.0.5", 5000, 48, 48, 23, 16.0 / 3, 16.0 / 3, 7.0);
 *     if (twin_set_reference(&client, reference, 5000, &reply) != TWIN_OK) ...reply.text...
 *     if (twin_register(&client, navigator, 250, &reply) == TWIN_OK) ...reply.pose...
 *     twin_close(&client);
 *
 * Images are float arrays with x fastest. No call takes longer than its timeout. After a fault the
 * connection is closed, so a late reply is never taken for the next navigator's; the next call
 * connects again and sends the reference again.
 *
 * With -DTWIN_CLIENT_MAIN it is a program: see main() at the end.
 */

#ifdef _WIN32
#include <winsock2.h>
#include <windows.h>
typedef SOCKET twin_socket;
#define TWIN_NO_SOCKET INVALID_SOCKET
#define TWIN_TRY_AGAIN (WSAGetLastError() == WSAEWOULDBLOCK)
#define twin_close_socket closesocket
#else
#if !defined(_POSIX_C_SOURCE) && !defined(__APPLE__)
#define _POSIX_C_SOURCE 200809L
#endif
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>
typedef int twin_socket;
#define TWIN_NO_SOCKET (-1)
#define TWIN_TRY_AGAIN \
    (errno == EAGAIN || errno == EWOULDBLOCK || errno == EINPROGRESS || errno == EINTR)
#define twin_close_socket close
#endif
#include <string.h>

#ifdef MSG_NOSIGNAL
#define TWIN_SEND_FLAGS MSG_NOSIGNAL /* A lost connection must not end the host's program. */
#else
#define TWIN_SEND_FLAGS 0
#endif

enum {
    TWIN_OK = 0, /* These four are the server's statuses, */
    TWIN_NO_POSE = 1,
    TWIN_REFUSED = 2,
    TWIN_BAD_REQUEST = 3,
    TWIN_TIMEOUT = -1, /* and these are faults of the link. */
    TWIN_NO_CONNECTION = -2,
    TWIN_BAD_REPLY = -3
};

enum { TWIN_HEADER = 16, TWIN_GEOMETRY = 108, TWIN_REPLY = 36, TWIN_MAX_TEXT = 1000 };

typedef struct {
    float pose[6]; /* x y z in mm, rx ry rz in degrees; all zero unless the status is TWIN_OK */
    float server_ms;
    unsigned long iterations;
    char text[TWIN_MAX_TEXT + 1]; /* why there is no pose */
} twin_reply;

typedef struct {
    double affine[3][4]; /* voxel indices to RAS+ mm; twin_init centres it, and you may change it */
    float max_shift_mm, max_turn_deg; /* a reply with a larger number is TWIN_BAD_REPLY */
    unsigned long matrix[3];

    struct sockaddr_in server;
    twin_socket connection;
    const float *reference;
    int server_has_reference;
    unsigned long number, start_ms, timeout_ms;
} twin_client;

typedef char twin_needs_ieee_sizes[sizeof(float) == 4 && sizeof(double) == 8 ? 1 : -1];

/* Bytes ------------------------------------------------------------------------------------- */

static void twin_put_u32(unsigned char *to, unsigned long value)
{
    int n;
    for (n = 0; n < 4; n++) to[n] = (unsigned char)(value >> 8 * n & 0xFF);
}

static unsigned long twin_get_u32(const unsigned char *from)
{
    unsigned long value = 0;
    int n;
    for (n = 0; n < 4; n++) value |= (unsigned long)from[n] << 8 * n;
    return value;
}

/* Copies floats of `size` bytes between the host's byte order and little-endian. */
static void twin_copy_floats(void *to, const void *from, size_t size, size_t count)
{
    const unsigned int one = 1;
    size_t n;
    if (*(const unsigned char *)&one) {
        memcpy(to, from, size * count);
        return;
    }
    for (n = 0; n < size * count; n++)
        ((unsigned char *)to)[n] = ((const unsigned char *)from)[n ^ (size - 1)];
}

/* Sockets ----------------------------------------------------------------------------------- */

/* It wraps around, which unsigned differences do not mind. */
static unsigned long twin_now_ms(void)
{
#ifdef _WIN32
    return GetTickCount();
#else
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (unsigned long)now.tv_sec * 1000 + (unsigned long)now.tv_nsec / 1000000;
#endif
}

/* Waits until the socket can be written or read, or the call's time is up. */
static int twin_wait(twin_client *client, int to_write)
{
    for (;;) {
        unsigned long spent_ms = twin_now_ms() - client->start_ms, step_ms;
        if (spent_ms >= client->timeout_ms) return TWIN_TIMEOUT;
        step_ms = client->timeout_ms - spent_ms < 999 ? client->timeout_ms - spent_ms : 999;
        {
#ifdef _WIN32
            fd_set ready, failed;
            struct timeval step;
            FD_ZERO(&ready);
            FD_SET(client->connection, &ready);
            failed = ready;
            step.tv_sec = 0;
            step.tv_usec = (long)step_ms * 1000;
            if (select(0, to_write ? 0 : &ready, to_write ? &ready : 0, &failed, &step)) break;
#else
            struct pollfd ready;
            ready.fd = client->connection;
            ready.events = to_write ? POLLOUT : POLLIN;
            if (poll(&ready, 1, (int)step_ms) > 0) break;
#endif
        }
    }
    return TWIN_OK;
}

/* Sends or receives exactly `count` bytes. */
static int twin_transfer(twin_client *client, unsigned char *bytes, size_t count, int to_write)
{
    while (count > 0) {
        long done;
        if (twin_wait(client, to_write) != TWIN_OK) return TWIN_TIMEOUT;
        done = to_write ? (long)send(client->connection, (char *)bytes, count, TWIN_SEND_FLAGS)
                        : (long)recv(client->connection, (char *)bytes, count, 0);
        if (done < 0 && TWIN_TRY_AGAIN) continue;
        if (done <= 0) return TWIN_NO_CONNECTION;
        bytes += done;
        count -= (size_t)done;
    }
    return TWIN_OK;
}

void twin_close(twin_client *client)
{
    if (client->connection != TWIN_NO_SOCKET) twin_close_socket(client->connection);
    client->connection = TWIN_NO_SOCKET;
    client->server_has_reference = 0;
}

/* Keeps a sound connection, and replaces one that the server has closed meanwhile. A refusal shows
 * at the first send. */
static int twin_connect(twin_client *client)
{
    const int on = 1;
    char byte;
    if (client->connection != TWIN_NO_SOCKET) {
        if (recv(client->connection, &byte, 1, MSG_PEEK) < 0 && TWIN_TRY_AGAIN) return TWIN_OK;
        twin_close(client);
    }
    if (client->server.sin_addr.s_addr == INADDR_NONE) return TWIN_NO_CONNECTION;
    client->connection = socket(AF_INET, SOCK_STREAM, 0);
    if (client->connection == TWIN_NO_SOCKET) return TWIN_NO_CONNECTION;
    /* With Nagle's algorithm the end of a request waits for a delayed ACK, some 40 ms. */
    setsockopt(client->connection, IPPROTO_TCP, TCP_NODELAY, (const char *)&on, sizeof on);
#ifdef SO_NOSIGPIPE
    setsockopt(client->connection, SOL_SOCKET, SO_NOSIGPIPE, &on, sizeof on);
#endif
#ifdef _WIN32
    {
        u_long non_blocking = 1;
        if (ioctlsocket(client->connection, FIONBIO, &non_blocking)) return TWIN_NO_CONNECTION;
    }
#else
    if (fcntl(client->connection, F_SETFL, O_NONBLOCK) < 0) return TWIN_NO_CONNECTION;
#endif
    if (connect(client->connection, (struct sockaddr *)&client->server, sizeof client->server) == 0)
        return TWIN_OK;
    return TWIN_TRY_AGAIN ? TWIN_OK : TWIN_NO_CONNECTION;
}

/* Frames ------------------------------------------------------------------------------------ */

static int twin_send_image(twin_client *client, unsigned char type, const float *voxels)
{
    unsigned char bytes[16384];
    unsigned long left = client->matrix[0] * client->matrix[1] * client->matrix[2];
    int n, status;

    client->number = client->number % 0xFFFFFFFFUL + 1;
    memcpy(bytes, "PMCT\1\0\0\0", 8);
    bytes[6] = type;
    twin_put_u32(bytes + 8, client->number);
    twin_put_u32(bytes + 12, TWIN_GEOMETRY + 4 * left);
    for (n = 0; n < 3; n++) twin_put_u32(bytes + TWIN_HEADER + 4 * n, client->matrix[n]);
    twin_copy_floats(bytes + TWIN_HEADER + 12, client->affine, 8, 12);
    status = twin_transfer(client, bytes, TWIN_HEADER + TWIN_GEOMETRY, 1);
    while (status == TWIN_OK && left > 0) {
        size_t count = left < sizeof bytes / 4 ? left : sizeof bytes / 4;
        twin_copy_floats(bytes, voxels, 4, count);
        status = twin_transfer(client, bytes, 4 * count, 1);
        voxels += count;
        left -= count;
    }
    return status;
}

static int twin_read_reply(twin_client *client, twin_reply *reply)
{
    unsigned char header[TWIN_HEADER], body[TWIN_REPLY + TWIN_MAX_TEXT];
    unsigned long length, told;
    int status = twin_transfer(client, header, TWIN_HEADER, 0);

    if (status != TWIN_OK) return status;
    length = twin_get_u32(header + 12);
    if (memcmp(header, "PMCT\1\0\3\0", 8) || length < TWIN_REPLY || length > sizeof body)
        return TWIN_BAD_REPLY;
    if ((status = twin_transfer(client, body, length, 0)) != TWIN_OK) return status;
    told = twin_get_u32(body);
    if (told > TWIN_BAD_REQUEST) return TWIN_BAD_REPLY;
    if (told != TWIN_BAD_REQUEST && twin_get_u32(header + 8) != client->number)
        return TWIN_BAD_REPLY;
    reply->iterations = twin_get_u32(body + 4);
    twin_copy_floats(&reply->server_ms, body + 8, 4, 1);
    twin_copy_floats(reply->pose, body + 12, 4, 6);
    memcpy(reply->text, body + TWIN_REPLY, length - TWIN_REPLY);
    reply->text[length - TWIN_REPLY] = '\0';
    return (int)told;
}

static int twin_exchange(twin_client *client, unsigned char type, const float *voxels,
                         twin_reply *reply)
{
    int status = twin_send_image(client, type, voxels);
    return status == TWIN_OK ? twin_read_reply(client, reply) : status;
}

static int twin_is_plausible(const twin_client *client, const float *pose)
{
    int n;
    for (n = 0; n < 6; n++) {
        float most = n < 3 ? client->max_shift_mm : client->max_turn_deg;
        if (!(pose[n] >= -most && pose[n] <= most)) return 0; /* NaN fails both. */
    }
    return 1;
}

/* With no navigator, it only sees that the server has the reference. */
static int twin_call(twin_client *client, const float *navigator, unsigned long timeout_ms,
                     twin_reply *reply)
{
    static const char *const faults[] = {"timeout", "no connection", "a stale or absurd reply"};
    int status;

    memset(reply, 0, sizeof *reply);
    if (!client->reference) {
        strcpy(reply->text, "call twin_set_reference first");
        return TWIN_REFUSED;
    }
    client->start_ms = twin_now_ms();
    client->timeout_ms = timeout_ms;
    status = twin_connect(client);
    if (status == TWIN_OK && !client->server_has_reference) {
        status = twin_exchange(client, 1, client->reference, reply);
        client->server_has_reference = status == TWIN_OK;
    }
    if (status == TWIN_OK && navigator) {
        status = twin_exchange(client, 2, navigator, reply);
        if (status == TWIN_OK && !twin_is_plausible(client, reply->pose)) status = TWIN_BAD_REPLY;
    }
    if (status != TWIN_OK || !navigator) memset(reply->pose, 0, sizeof reply->pose);
    if (status != TWIN_OK && status != TWIN_NO_POSE) twin_close(client);
    if (status < 0) strcpy(reply->text, faults[-1 - status]);
    return status;
}

/* The interface, with twin_close ------------------------------------------------------------ */

/* `ip` is an IPv4 address in numbers, since looking a name up keeps to no timeout. */
void twin_init(twin_client *client, const char *ip, unsigned short port, unsigned long nx,
               unsigned long ny, unsigned long nz, double dx_mm, double dy_mm, double dz_mm)
{
    int n;
#ifdef _WIN32
    WSADATA winsock;
    WSAStartup(MAKEWORD(2, 2), &winsock);
#endif
    memset(client, 0, sizeof *client);
    client->connection = TWIN_NO_SOCKET;
    client->reference = 0;
    client->server.sin_family = AF_INET;
    client->server.sin_port = htons(port);
    client->server.sin_addr.s_addr = inet_addr(ip);
    client->max_shift_mm = 100;
    client->max_turn_deg = 45;
    client->matrix[0] = nx;
    client->matrix[1] = ny;
    client->matrix[2] = nz;
    client->affine[0][0] = dx_mm;
    client->affine[1][1] = dy_mm;
    client->affine[2][2] = dz_mm;
    for (n = 0; n < 3; n++)
        client->affine[n][3] = -((double)client->matrix[n] - 1) / 2 * client->affine[n][n];
}

/* The reference is not copied: keep it unchanged for as long as you call twin_register. */
int twin_set_reference(twin_client *client, const float *reference, unsigned long timeout_ms,
                       twin_reply *reply)
{
    client->reference = reference;
    client->server_has_reference = 0;
    return twin_call(client, 0, timeout_ms, reply);
}

int twin_register(twin_client *client, const float *navigator, unsigned long timeout_ms,
                  twin_reply *reply)
{
    return twin_call(client, navigator, timeout_ms, reply);
}

#ifdef TWIN_CLIENT_MAIN
#include <stdio.h>
#include <stdlib.h>

/* Registers each 48 x 48 x 23 image of a file of floats against the first, and prints a line of
 * the status, the pose and any reason. */
int main(int count, char **words)
{
    static float reference[48 * 48 * 23], navigator[48 * 48 * 23];
    twin_client client;
    twin_reply reply;
    unsigned long timeout_ms = count == 5 ? strtoul(words[4], 0, 10) : 1000;
    FILE *file = count == 4 || count == 5 ? fopen(words[3], "rb") : 0;

    if (!file || fread(reference, sizeof reference, 1, file) != 1) {
        fprintf(stderr, "usage: %s IP PORT IMAGES.f32 [TIMEOUT_MS]\n", words[0]);
        return 2;
    }
    twin_init(&client, words[1], (unsigned short)atoi(words[2]), 48, 48, 23, 16.0 / 3, 16.0 / 3, 7);
    if (twin_set_reference(&client, reference, timeout_ms + 5000, &reply) != TWIN_OK) {
        fprintf(stderr, "%s\n", reply.text);
        return 1;
    }
    while (fread(navigator, sizeof navigator, 1, file) == 1) {
        int n;
        printf("%d", twin_register(&client, navigator, timeout_ms, &reply));
        for (n = 0; n < 6; n++) printf(" %.9g", reply.pose[n]);
        printf(" %s\n", reply.text);
    }
    twin_close(&client);
    fclose(file);
    return 0;
}
#endif
