<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>dev.sluice</groupId>
    <artifactId>sluice-parent</artifactId>
    <version>0.1.0-SNAPSHOT</version>
  </parent>

  <artifactId>sluice-memory-core</artifactId>
  <name>${project.artifactId}</name>
  <description>All policy: placement, ownership, ordering, routes and statistics.</description>

  <properties>
    <!-- Races and reachability need the optimizing compiler to go wrong. -->
    <test.compiler>-XX:TieredStopAtLevel=4</test.compiler>
    <!-- Every other module waits for this one. -->
    <forkCount>2</forkCount>
  </properties>

  <dependencies>
    <dependency>
      <groupId>dev.sluice</groupId>
      <artifactId>sluice-memory-api</artifactId>
    </dependency>
    <dependency>
      <groupId>org.eclipse.collections</groupId>
      <artifactId>eclipse-collections</artifactId>
    </dependency>
    <dependency>
      <groupId>dev.sluice</groupId>
      <artifactId>sluice-backend-host</artifactId>
      <scope>runtime</scope>
    </dependency>
    <dependency>
      <groupId>dev.sluice</groupId>
      <artifactId>sluice-backend-disk</artifactId>
      <scope>runtime</scope>
    </dependency>
    <dependency>
      <groupId>dev.sluice</groupId>
      <artifactId>sluice-testkit</artifactId>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>dev.sluice</groupId>
      <artifactId>sluice-traces</artifactId>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <profiles>
    <profile>
      <id>mutation</id>
      <build>
        <plugins>
          <plugin>
            <groupId>org.pitest</groupId>
            <artifactId>pitest-maven</artifactId>
            <version>1.30.2</version>
            <dependencies>
              <dependency>
                <groupId>org.pitest</groupId>
                <artifactId>pitest-junit5-plugin</artifactId>
                <version>1.2.3</version>
              </dependency>
            </dependencies>
            <configuration>
              <threads>3</threads>
              <timeoutConstant>3000</timeoutConstant>
              <mutators>NEGATE_CONDITIONALS,VOID_METHOD_CALLS</mutators>
              <!-- These need settings, and so JVMs, of their own. -->
              <excludedClasses>*.Record*,*.Redzone</excludedClasses>
              <excludedTestClasses>*.PackingTest,*.RacesTest</excludedTestClasses>
              <outputFormats>HTML,CSV</outputFormats>
              <jvmArgs>-Xmx1g,-XX:TieredStopAtLevel=1,-XX:+UseSerialGC,-Djunit.jupiter.extensions.autodetection.enabled=true</jvmArgs>
            </configuration>
            <executions>
              <execution>
                <phase>test</phase>
                <goals>
                  <goal>mutationCoverage</goal>
                </goals>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>
  </profiles>
</project>
