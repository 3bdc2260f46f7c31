#!/busybox sh
# A guest's first process. It sets up what a distribution would, and then runs /command as root.

/busybox mkdir -p /tools /proc /sys /dev /etc /tmp /run /home/user
/busybox --install -s /tools
export PATH=/tools
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /tmp
ln -s /proc/self/fd /dev/fd
ip link set lo up

for module in /*.ko*; do
    [ -e "$module" ] && insmod "$module"
done
while read -r tag folder; do
    mkdir -p "$folder"
    mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=512000,cache=loose "$tag" "$folder"
done </shares
for name in bin sbin lib lib64; do
    ln -s "usr/$name" "/$name"
done

printf 'root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n' >/etc/passwd
printf 'root:x:0:\nuser:x:1000:\n' >/etc/group
chown user /home/user
chmod 755 / /root # Python may be installed in root's home.

PATH=/usr/bin:/usr/sbin:/tools /tools/sh /command </dev/null 2>&1 | cat
poweroff -f
