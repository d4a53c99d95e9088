// Preloaded into debuginfod, which has no option to listen on the loopback address alone.
#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int socket, const struct sockaddr *address, socklen_t length) {
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    if (address->sa_family == AF_INET) {
        four = *(const struct sockaddr_in *)address;
        four.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        address = (const struct sockaddr *)&four;
    } else if (address->sa_family == AF_INET6) {
        six = *(const struct sockaddr_in6 *)address;
        inet_pton(AF_INET6, "::ffff:127.0.0.1", &six.sin6_addr);
        address = (const struct sockaddr *)&six;
    }
    return syscall(SYS_bind, socket, address, length);
}
